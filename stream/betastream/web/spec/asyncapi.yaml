asyncapi: 3.0.0
info:
  title: betastream
  version: "1"
  description: The Kafka topics that users write and read. The others are the workers' own.
  license: { name: Apache-2.0 }
defaultContentType: application/json

servers:
  kafka: { host: "localhost:9092", protocol: kafka, description: The worker's --brokers. }

channels:
  assignments:
    address: "{name}.assignments"
    description: Keys, partitioners and partition counts never matter.
    parameters: { name: { $ref: "#/components/parameters/name" } }
    messages:
      assignment:
        payload: { $ref: assignment.schema.json }
        examples:
          - payload: { experiment: checkout, unit: user-1, arm: blue, probability: 0.5, group: mobile }
          - payload: { unit: visitor-9, same_as: user-1 }
          - payload: { unit: user-1, withdrawn: true, erase: true }
  outcomes:
    address: "{name}.outcomes"
    description: Keys, partitioners and partition counts never matter.
    parameters: { name: { $ref: "#/components/parameters/name" } }
    messages:
      outcome:
        payload: { $ref: outcome.schema.json }
        examples:
          - payload: { experiment: checkout, unit: user-1, success: true }
  snapshots:
    address: "{name}.snapshots"
    description: Compacted, and keyed by experiment. Keep the highest `version`.
    parameters: { name: { $ref: "#/components/parameters/name" } }
    messages:
      snapshot:
        payload: { $ref: snapshot.schema.json }
  history:
    address: "{name}.history"
    description: Append-only, and keyed by experiment. A thinned record of the snapshots.
    parameters: { name: { $ref: "#/components/parameters/name" } }
    messages:
      point:
        payload: { $ref: point.schema.json }
  deadLetters:
    address: "{name}.dead-letters"
    description: Rejected records, with their key, value and headers unchanged. They are kept for 30 days.
    parameters: { name: { $ref: "#/components/parameters/name" } }
    messages:
      deadLetter:
        contentType: application/octet-stream
        headers:
          type: object
          required:
            [betastream.reason, betastream.detail, betastream.topic, betastream.partition, betastream.offset]
          properties:
            betastream.reason: { type: string, description: One of a few fixed words. }
            betastream.detail: { type: string, description: The cause as a sentence. }
            betastream.topic: { type: string }
            betastream.partition: { type: string, pattern: "^[0-9]+$" }
            betastream.offset: { type: string, pattern: "^[0-9]+$" }
            betastream.time: { type: string, description: "Its own time in ms, if the letter is dated otherwise." }
            betastream.cut: { type: string, description: "The size in bytes, if it had to be cut to fit." }
            betastream.resent: { type: string, description: How many times it has been sent again. }

operations:
  countAssignments: { action: receive, channel: { $ref: "#/channels/assignments" } }
  countOutcomes: { action: receive, channel: { $ref: "#/channels/outcomes" } }
  publishSnapshots: { action: send, channel: { $ref: "#/channels/snapshots" } }
  keepHistory: { action: send, channel: { $ref: "#/channels/history" } }
  rejectRecords: { action: send, channel: { $ref: "#/channels/deadLetters" } }

components:
  parameters:
    name: { description: The worker's --name., default: betastream }

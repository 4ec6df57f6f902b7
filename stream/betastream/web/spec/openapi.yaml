openapi: 3.1.0
info:
  title: betastream
  version: "1"
  description: Served by every worker and by `betastream serve`. Any of them answers for any experiment.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: ..
# A token is needed if one is set, and off loopback unless --http-open is given.
security:
  - token: []
  - {}

paths:
  /api/experiments:
    get:
      operationId: listExperiments
      summary: A row for each experiment
      parameters:
        - { name: q, in: query, description: "Part of a name, in any case.", schema: { type: string } }
        - { name: only, in: query, schema: { type: string, enum: [all, warnings, winners], default: all } }
        - name: sort
          in: query
          description: Names sort whatever their case and accents, and numbers in them by value.
          schema: { type: string, enum: [name, traffic], default: name }
        - { name: offset, in: query, schema: { $ref: "#/components/schemas/Position" } }
        - name: limit
          in: query
          description: By default, all.
          schema: { $ref: "#/components/schemas/Position" }
      responses:
        "200":
          description: The list.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Listing" }
        default: { $ref: "#/components/responses/Refusal" }

  /api/experiments/{name}:
    get:
      operationId: getSnapshot
      summary: The latest snapshot
      description: >-
        Clients remove "." and ".." from a path, so `/api/experiments/?experiment=NAME` gives the same reply.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string, minLength: 1 } }
        - { name: If-None-Match, in: header, schema: { type: string } }
      responses:
        "200":
          description: The snapshot, byte for byte as it is on the topic.
          headers:
            ETag: { description: The same on every server., schema: { type: string } }
          content:
            application/json:
              schema: { $ref: snapshot.schema.json }
        "304": { description: The snapshot still has that ETag. }
        default: { $ref: "#/components/responses/Refusal" }

  /api/stream:
    get:
      operationId: streamSnapshots
      summary: Snapshots as server-sent events
      parameters:
        - name: experiment
          in: query
          required: true
          schema: { type: array, items: { type: string }, minItems: 1, maxItems: 100 }
      responses:
        "200":
          description: >-
            Events named `snapshot`, whose data is one snapshot: the current one, then at most two a second
            for each experiment. A comment comes every 5 s.
          content:
            text/event-stream:
              schema: { type: string }
        default: { $ref: "#/components/responses/Refusal" }

  /api/history:
    get:
      operationId: getHistory
      summary: Estimates and weights over time, thinned to at most 800 points
      parameters:
        - $ref: "#/components/parameters/Experiment"
        - { name: since, in: query, description: Included., schema: { type: string, format: date-time } }
        - { name: until, in: query, description: Included., schema: { type: string, format: date-time } }
      responses:
        "200":
          description: The points, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [experiment, points]
                properties:
                  experiment: { type: string }
                  points: { type: array, items: { $ref: point.schema.json } }
        default: { $ref: "#/components/responses/Refusal" }

  /api/weights:
    get:
      operationId: getWeights
      summary: The weights that were in force at a time
      parameters:
        - $ref: "#/components/parameters/Experiment"
        - { name: at, in: query, required: true, description: Not in the future., schema: { type: string, format: date-time } }
      responses:
        "200":
          description: The history topic's last point at or before that time.
          content:
            application/json:
              schema: { $ref: point.schema.json }
        default: { $ref: "#/components/responses/Refusal" }

  /api/mab:
    parameters:
      - $ref: "#/components/parameters/Experiment"
      - name: arm
        in: query
        description: >-
          The arms, in the order wanted. By default they are sorted by name, and leave out those that are
          harmful, retired, stray, or beaten with no weight.
        schema: { type: array, items: { type: string } }
      - name: estimate
        in: query
        description: The settled posterior is given where there is no live one.
        schema: { type: string, enum: [live, settled], default: live }
    get:
      operationId: getMab
      summary: The primary metric's posteriors, as Stitch Fix's mab reads them
      responses:
        "200": { $ref: "#/components/responses/Shapes" }
        default: { $ref: "#/components/responses/Refusal" }
    post:
      operationId: postMab
      summary: The same, as mab's HTTPSource asks for it. A body is ignored.
      responses:
        "200": { $ref: "#/components/responses/Shapes" }
        default: { $ref: "#/components/responses/Refusal" }

  /api/explain:
    get:
      operationId: explainUnit
      summary: Why a unit counts where it does, from the worker that holds it
      description: It needs the results' token, or a request from the server's own machine. --http-open does not open it.
      parameters:
        - $ref: "#/components/parameters/Experiment"
        - { name: unit, in: query, required: true, schema: { type: string, minLength: 1, maxLength: 1024 } }
      responses:
        "200":
          description: The explanation.
          content:
            application/json:
              schema:
                type: object
                required: [experiment, unit, arm, withdrawn, counts, text]
                properties:
                  experiment: { type: string }
                  unit: { type: string }
                  arm: { type: [string, "null"], description: Null unless it is enrolled. }
                  withdrawn: { type: boolean }
                  counts:
                    description: For each metric, the snapshot's fields that the unit adds one to.
                    type: object
                    additionalProperties: { type: array, items: { type: string } }
                  text: { type: string, description: What `betastream explain` prints. }
        default: { $ref: "#/components/responses/Refusal" }

  /api/assign:
    post:
      operationId: assign
      summary: Give a unit its arm, and log it
      security: &client [{ clientToken: [] }, {}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [experiment, unit]
              properties:
                experiment: { type: [string, integer], minLength: 1, maxLength: 256 }
                unit: { $ref: "#/components/schemas/Unit" }
                group: { $ref: "#/components/schemas/Group" }
                same_as: { $ref: "#/components/schemas/SameAs" }
      responses:
        "200":
          description: The arm.
          content:
            application/json:
              schema:
                type: object
                required: [arm, probability, enrolled, source, fallback]
                properties:
                  arm: { type: string }
                  probability: { type: [number, "null"], description: Null unless it was drawn just now. }
                  enrolled: { type: boolean, description: "False under `serve`, outside `traffic`, or once withdrawn." }
                  source: { $ref: "#/components/schemas/Source" }
                  fallback: { $ref: "#/components/schemas/Fallback" }
        default: { $ref: "#/components/responses/ClientRefusal" }

  /api/events:
    post:
      operationId: logEvents
      summary: Log up to 10,000 events, in at most 1 MiB
      security: *client
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                assignments: { type: [array, "null"], items: { $ref: assignment.schema.json } }
                outcomes: { type: [array, "null"], items: { $ref: outcome.schema.json } }
      responses:
        "200":
          description: Kafka has every event that is not rejected.
          content:
            application/json:
              schema:
                type: object
                required: [accepted, rejected]
                properties:
                  accepted: { type: integer }
                  rejected:
                    type: array
                    items:
                      type: object
                      required: [kind, index, reason, detail]
                      properties:
                        kind: { enum: [assignment, outcome] }
                        index: { type: integer, description: Its place in the list of its kind. }
                        reason:
                          type: string
                          description: A dead letter's reason, or `not_allowed` for a correction, withdrawal or erasure.
                        detail: { type: string }
        default: { $ref: "#/components/responses/ClientRefusal" }

  /api/allocation:
    get:
      operationId: getAllocation
      summary: What a client needs to draw arms for itself
      security: *client
      parameters:
        - $ref: "#/components/parameters/Experiment"
        - { name: If-None-Match, in: header, schema: { type: string } }
      responses:
        "200":
          description: Each field is the snapshot's of the same name.
          headers:
            ETag: { schema: { type: string } }
          content:
            application/json:
              schema:
                type: object
                required: [experiment, version, founded, arms, serve, traffic, control, declared, basis]
                properties:
                  experiment: { type: string }
                  version: { type: integer }
                  founded: { type: [integer, "null"] }
                  arms:
                    type: array
                    items:
                      type: object
                      required: [arm, weight, status]
                      properties:
                        arm: { type: string }
                        weight: { type: number }
                        status: { enum: [competing, beaten, harmful, retired, stray] }
                  serve: { type: [string, "null"] }
                  traffic: { type: number }
                  control: { type: [string, "null"], description: The arm of units outside `traffic`. }
                  declared: { type: boolean }
                  basis: { type: string }
        "304": { description: It still has that ETag. }
        default: { $ref: "#/components/responses/ClientRefusal" }

  /ofrep/v1/evaluate/flags/{key}:
    post:
      operationId: evaluateFlag
      summary: As /api/assign, by OpenFeature's remote evaluation protocol
      security: *client
      parameters:
        - { name: key, in: path, required: true, description: The experiment., schema: { type: string } }
      requestBody: { $ref: "#/components/requestBodies/Evaluation" }
      responses:
        "200":
          description: The arm.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Flag" }
        default: { $ref: "#/components/responses/FlagRefusal" }

  /ofrep/v1/evaluate/flags:
    post:
      operationId: evaluateFlags
      summary: The unit's arm in every experiment that declares its arms. It enrols nobody.
      security: *client
      parameters:
        - { name: If-None-Match, in: header, schema: { type: string } }
      requestBody: { $ref: "#/components/requestBodies/Evaluation" }
      responses:
        "200":
          description: Log each arm that you show, where `enrolled` is true.
          headers:
            ETag: { schema: { type: string } }
          content:
            application/json:
              schema:
                type: object
                required: [flags]
                properties:
                  flags:
                    type: array
                    items:
                      oneOf: [{ $ref: "#/components/schemas/Flag" }, { $ref: "#/components/schemas/FlagFailure" }]
        "304": { description: The reply still has that ETag. }
        default: { $ref: "#/components/responses/FlagRefusal" }

  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      description: Per-arm figures are added under --arm-metrics, for a request that may see results.
      responses:
        "200": { $ref: "#/components/responses/Text" }

  /livez:
    get:
      operationId: isLive
      summary: Whether the process is making progress
      security: []
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "503": { $ref: "#/components/responses/Text" }

  /readyz:
    get:
      operationId: isReady
      summary: Whether it has caught up and can work
      security: []
      responses:
        "200": { $ref: "#/components/responses/Text" }
        "503": { $ref: "#/components/responses/Text" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: BETASTREAM_HTTP_TOKEN. It opens the results alone. }
    clientToken:
      type: http
      scheme: bearer
      description: >-
        BETASTREAM_HTTP_CLIENT_TOKEN. It opens no results. A server with no token and no --http-open, on
        loopback, takes requests from its own machine without one.

  requestBodies:
    Evaluation:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [context]
            properties:
              context:
                type: object
                required: [targetingKey]
                properties:
                  targetingKey: { $ref: "#/components/schemas/Unit" }
                  group: { $ref: "#/components/schemas/Group" }
                  same_as: { $ref: "#/components/schemas/SameAs" }

  parameters:
    Experiment: { name: experiment, in: query, required: true, schema: { type: string, minLength: 1 } }

  responses:
    Text:
      description: Plain text. A probe that fails gives one reason a line.
      content:
        text/plain:
          schema: { type: string }
    Shapes:
      description: >-
        The `compared` Beta of each arm, or the plain posterior where a snapshot has none.
        Alpha and beta change places under `better = "lower"`. A shape below 1, which mab refuses, is given as 1.
      content:
        application/json:
          schema:
            type: array
            items:
              type: object
              required: [alpha, beta]
              properties:
                alpha: { type: number, minimum: 1 }
                beta: { type: number, minimum: 1 }
    Refusal:
      description: >-
        400 for a bad parameter, 401 for a wrong or absent token, 403 where results are withheld, 404 for an
        unknown name or a time before the history, 409 with no primary metric, and 503 while a topic is being read.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    ClientRefusal:
      description: >-
        400 for a bad request, 401 for a wrong or absent token, 403 where the route is closed or the origin is
        not named, 404 for an experiment that is unknown or declares no arms, 408 for a slow body, 409 where no
        arm may be given, 413 for too much, and with `Retry-After` 429 for too often and 503 for not now.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    FlagRefusal:
      description: The statuses of /api/assign, with 400 in place of 409.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/FlagFailure" }

  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: { type: string }
    Unit: { type: [string, integer], minLength: 1, maxLength: 1024 }
    Group: { type: [string, integer, "null"], maxLength: 256 }
    SameAs: { type: [string, integer, "null"], maxLength: 1024, description: Another id of the same person. }
    Source:
      description: >-
        Drawn just now; kept from before; that of a linked id; served to everyone; for a unit outside
        `traffic`; or for one that is withdrawn or erased.
      enum: [drawn, kept, linked, served, outside, withdrawn]
    Fallback:
      type: boolean
      description: The unit could not be looked up, so it may have had another arm before.
    Flag:
      type: object
      required: [key, value, variant, reason, metadata]
      properties:
        key: { type: string }
        value: { type: string }
        variant: { type: string }
        reason: { enum: [SPLIT, STATIC, TARGETING_MATCH] }
        metadata:
          type: object
          required: [enrolled, source, fallback]
          properties:
            enrolled: { type: boolean }
            source: { $ref: "#/components/schemas/Source" }
            fallback: { $ref: "#/components/schemas/Fallback" }
            probability: { type: number, description: "With `split`, only if it was drawn just now." }
            split: { type: string }
    FlagFailure:
      type: object
      required: [errorCode, errorDetails]
      properties:
        key: { type: string }
        errorCode: { enum: [PARSE_ERROR, TARGETING_KEY_MISSING, INVALID_CONTEXT, FLAG_NOT_FOUND, GENERAL] }
        errorDetails: { type: string }
    Position: { type: integer, minimum: 0, maximum: 999999999 }
    Listing:
      type: object
      required: [name, brokers, oldest_as_of, total, matched, stale_after_s, experiments]
      properties:
        name: { type: string, description: The deployment's --name. }
        brokers: { type: string, description: The server's --brokers. }
        oldest_as_of:
          description: Of all the experiments that are not archived, whether or not they are listed.
          type: [string, "null"]
          format: date-time
        total: { type: integer }
        matched: { type: integer, description: How many pass `q` and `only`. }
        stale_after_s: { type: integer, description: An `as_of` older than this means that something is wrong. }
        experiments: { type: array, items: { $ref: "#/components/schemas/Summary" } }
    Summary:
      type: object
      required:
        [experiment, version, as_of, arms, assigned, leader, verdict, winner, warnings, incomplete, archived]
      properties:
        experiment: { type: string }
        version: { type: integer }
        as_of: { type: [string, "null"], format: date-time }
        arms: { type: integer }
        assigned: { type: integer }
        leader:
          description: >-
            Of the arms that are still in the running and have an outcome, the one most likely to be best.
            An exact tie has none.
          type: [object, "null"]
          required: [arm, mean, p_best]
          properties:
            arm: { type: string }
            mean: { type: number }
            p_best: { type: number }
            estimate: { enum: [live, settled], description: The posterior that both figures come from. }
            rivals: { type: integer, description: "The other arms that it is compared with. With none, `p_best` is 1." }
        verdict: { enum: [winner, undecided, withheld, inconclusive, equivalent] }
        message: { type: string, description: The verdict in a sentence. }
        units_to_go: { type: [integer, "null"] }
        winner: { type: [string, "null"] }
        serve: { type: [string, "null"], description: The arm that everyone gets. }
        traffic: { type: number, description: The share of units that take part. }
        ignored: { type: integer, description: How many stretches of time are taken back. }
        warnings: { type: array, items: { type: string }, description: Checks in the warning state. }
        incomplete: { type: boolean }
        archived: { type: boolean }

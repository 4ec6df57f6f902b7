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
    token: { type: http, scheme: bearer }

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
          schema:
            type: object
            required: [error]
            properties:
              error: { type: string }

  schemas:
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
        warnings: { type: array, items: { type: string }, description: Checks in the warning state. }
        incomplete: { type: boolean }
        archived: { type: boolean }

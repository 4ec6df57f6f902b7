# A simulated experiment on a whole stack: docker compose up --build
# Dashboard http://localhost:8040, Grafana http://localhost:3000, Prometheus http://localhost:9090.
name: betastream

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging: { driver: local }

x-betastream: &betastream
  <<: *service
  build: { context: ., dockerfile: deploy/Dockerfile }
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

x-deployment: &deployment
  BETASTREAM_BROKERS: kafka:29092
  BETASTREAM_NAME: demo

x-worker: &worker
  <<: *betastream
  command: [run]
  environment:
    <<: *deployment
    BETASTREAM_CONFIG: /etc/betastream/betastream.toml
    BETASTREAM_HTTP: 0.0.0.0:8040
    # The results are made up, and the port is published on loopback only. Use a token for real ones.
    BETASTREAM_HTTP_OPEN: "true"
    # Assigning over HTTP is closed unless your shell sets this.
    BETASTREAM_HTTP_CLIENT_TOKEN: ${BETASTREAM_HTTP_CLIENT_TOKEN:-}
  volumes:
    # The folder, because a mounted file would not follow an editor that saves by renaming.
    - ./stream/betastream/demo:/etc/betastream:ro
    # For units that do not fit in memory. Workers can share one.
    - units:/var/lib/betastream
  mem_limit: 2g
  stop_grace_period: 45s
  depends_on:
    kafka: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8040/readyz')"]
    interval: 5s
    timeout: 5s
    retries: 6
    start_period: 60s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    environment:
      CLUSTER_ID: YmV0YXN0cmVhbS1zdGFjaw
      KAFKA_HEAP_OPTS: -Xms256m -Xmx1g
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://0.0.0.0:29092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, kafka:29092]
      interval: 15s
      timeout: 15s
      retries: 4
      start_period: 60s

  worker-1:
    <<: *worker
    ports: [127.0.0.1:8040:8040]

  worker-2:
    <<: *worker
    ports: [127.0.0.1:8041:8040]

  simulator:
    <<: *betastream
    command: [demo]
    environment: *deployment
    depends_on:
      worker-1: { condition: service_healthy }
    # It serves nothing, so it is healthy if its visitors are being counted.
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - |
          import json, time, urllib.request as r
          def visitors():
              arms = json.load(r.urlopen('http://worker-1:8040/api/experiments/checkout'))['arms']
              return sum(arm['assigned'] for arm in arms)
          before = visitors()
          while visitors() <= before:
              time.sleep(0.2)
      interval: 15s
      timeout: 10s
      start_period: 30s

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: [127.0.0.1:9090:9090]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:9090/-/ready]
      interval: 10s
      start_period: 30s

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      # Anyone may look and nobody can sign in, so there is no password to forget to change.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/betastream.json
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:3000/api/health]
      interval: 10s
      start_period: 30s

volumes:
  kafka:
  prometheus:
  units:

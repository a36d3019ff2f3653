# Kafka, two producers, their workers, Prometheus and Grafana. See docs/deployment.md.
#
#   docker compose up                          then open http://localhost:3000
#   docker compose up --scale iris-worker=3    Prometheus finds each replica

name: clustering-pipeline

x-pipeline: &pipeline
  build:
    context: .
    dockerfile: deploy/image/Dockerfile
  environment:
    PIPELINE_BOOTSTRAP_SERVERS: kafka:19092
    # Reachable by Prometheus; the port is not published.
    PIPELINE_METRICS_HOST: 0.0.0.0
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  logging: &logging
    driver: local # rotates, unlike the default

# A worker refuses an input topic that does not exist.
x-topic: &topic
  <<: *pipeline
  restart: "no"
  depends_on:
    kafka: { condition: service_healthy }

x-worker: &worker
  <<: *pipeline
  stop_grace_period: 30s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.urlopen("http://127.0.0.1:9464/readyz", timeout=4)
    interval: 10s
    timeout: 5s
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # Given any setting, the image drops all of its defaults.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # By size and not by age: the disk stays bounded, and a stack that was stopped for a month
      # still finds the input that it had not read.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_LOG_RETENTION_BYTES: 134217728
      KAFKA_LOG_SEGMENT_BYTES: 33554432
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, kafka:19092]
      interval: 15s
      timeout: 15s
      start_period: 2m
    restart: unless-stopped
    logging: *logging

  iris-topic:
    <<: *topic
    command: produce iris --topic iris --partitions 4 --count 0

  iris-producer:
    <<: *pipeline
    command: produce iris --topic iris --forever --rate 200
    depends_on: &after-iris-topic
      iris-topic: { condition: service_completed_successfully }

  iris-worker:
    <<: *worker
    command: worker --input iris --algorithm prcl --clusters 3 --reference iris
    depends_on: *after-iris-topic

  sequences-topic:
    <<: *topic
    command: produce sequences --topic sequences --partitions 4 --count 0

  sequences-producer:
    <<: *pipeline
    command: produce sequences --topic sequences --forever --rate 500
    depends_on: &after-sequences-topic
      sequences-topic: { condition: service_completed_successfully }

  sequences-worker:
    <<: *worker
    command: worker --input sequences --algorithm recurrent --label label
    depends_on: *after-sequences-topic

  prometheus:
    image: prom/prometheus:v3.5.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m
    restart: unless-stopped
    logging: *logging

  grafana:
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      # There is no account, and so no password: visitors can look and change nothing.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/clustering.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m
    depends_on:
      prometheus: { condition: service_healthy }
    restart: unless-stopped
    logging: *logging

volumes:
  kafka:
  prometheus:
  grafana:

# One machine: PostgreSQL, Temporal with its UI, Countersign workers, the HTTP door and the inbox. See docs/deploying.md.
name: countersign

x-connections: &connections # Compose's own network never leaves this machine.
  DATABASE_URL: postgres://countersign:${COUNTERSIGN_DB_PASSWORD:?see .env.example}@postgres:5432/countersign?sslmode=disable
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: ${TEMPORAL_NAMESPACE:-default}

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.31.4
  volumes:
    - ./deploy/stack:/stack:ro

x-health-timing: &health-timing
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

services:
  postgres:
    image: postgres:17.10-bookworm
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see .env.example}
      COUNTERSIGN_DB_PASSWORD: ${COUNTERSIGN_DB_PASSWORD:?see .env.example}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?see .env.example}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/stack/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    ports:
      - 127.0.0.1:${POSTGRES_HOST_PORT:-5432}:5432
    healthcheck:
      <<: *health-timing
      # Over TCP, because the server that runs databases.sql listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  temporal-schema:
    <<: *temporal-job
    command: [sh, /stack/temporal-schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: 5432
      SQL_USER: temporal
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?see .env.example}
      SCHEMA_DIR: /etc/temporal/schema/postgresql/v12
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.4
    restart: unless-stopped
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?see .env.example}
      BIND_ON_IP: 0.0.0.0
      # Fixed for good by the first start.
      NUM_HISTORY_SHARDS: 16
      DYNAMIC_CONFIG_FILE_PATH: /stack/temporal-dynamic-config.yaml
      LOG_LEVEL: warn
    volumes:
      - ./deploy/stack:/stack:ro
    ports:
      - 127.0.0.1:${TEMPORAL_HOST_PORT:-7233}:7233
    healthcheck:
      <<: *health-timing
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    <<: *temporal-job
    command: [sh, /stack/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: ${TEMPORAL_NAMESPACE:-default}
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: ${TEMPORAL_NAMESPACE:-default}
    ports:
      - 127.0.0.1:${TEMPORAL_UI_HOST_PORT:-8233}:8080
    healthcheck:
      <<: *health-timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]
    depends_on:
      temporal: { condition: service_healthy }

  migrate:
    build: .
    init: true
    command: [migrate]
    environment:
      <<: *connections
      # An upgrade reads the histories of running workflows.
      COUNTERSIGN_PAYLOAD_KEYS:
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }

  worker:
    build: .
    init: true
    restart: unless-stopped
    command:
      - worker
      - --config=countersign.config.ts
      - --health-address=127.0.0.1:8080
      - --metrics-address=0.0.0.0:9464
    # Whatever your config reads, such as a bank's credentials.
    env_file:
      - { path: .env, required: false }
    environment:
      <<: *connections
      COUNTERSIGN_DEPLOYMENT_KEYS: ${COUNTERSIGN_DEPLOYMENT_KEYS:?see .env.example}
      # Passed on when set, in the shell or in .env.
      COUNTERSIGN_PAYLOAD_KEYS:
      COUNTERSIGN_JWT_ISSUER:
      COUNTERSIGN_JWT_AUDIENCE:
      COUNTERSIGN_JWT_SECRET:
      COUNTERSIGN_JWKS_URL:
      COUNTERSIGN_MODEL_URL:
      COUNTERSIGN_MODEL:
      COUNTERSIGN_MODEL_KEY:
      # In .env too, but none of a worker's business.
      POSTGRES_PASSWORD: ""
      TEMPORAL_DB_PASSWORD: ""
    volumes:
      - ${COUNTERSIGN_CONFIG_DIR:-./deploy}:/srv/config:ro
    deploy:
      replicas: ${COUNTERSIGN_WORKERS:-2}
    # A tool that is cut off in mid-call leaves an unknown outcome.
    stop_grace_period: 2m
    healthcheck:
      <<: *health-timing
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/healthz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
    depends_on:
      migrate: { condition: service_completed_successfully }

  door:
    build: .
    init: true
    restart: unless-stopped
    # It reads only `identity`, `approvers` and `inbox`, and gets no .env: a bank's credentials are none of its business.
    command: [serve, "--config=${COUNTERSIGN_DOOR_CONFIG:-access.ts}", --address=0.0.0.0:8700]
    environment:
      <<: *connections
      COUNTERSIGN_PUBLIC_KEY:
      COUNTERSIGN_INBOX_ORIGIN: ${COUNTERSIGN_INBOX_ORIGIN:-http://localhost:${COUNTERSIGN_INBOX_HOST_PORT:-8701}}
      COUNTERSIGN_PAYLOAD_KEYS:
      COUNTERSIGN_JWT_ISSUER:
      COUNTERSIGN_JWT_AUDIENCE:
      COUNTERSIGN_JWT_SECRET:
      COUNTERSIGN_JWKS_URL:
    volumes:
      - ${COUNTERSIGN_CONFIG_DIR:-./deploy}:/srv/config:ro
    ports:
      - 127.0.0.1:${COUNTERSIGN_HOST_PORT:-8700}:8700
    stop_grace_period: 1m
    healthcheck:
      <<: *health-timing
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8700/healthz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
    depends_on:
      migrate: { condition: service_completed_successfully }

  inbox:
    build: .
    init: true
    restart: unless-stopped
    # Static files. It gets no setting but the door's URL, as a browser reaches that.
    command:
      - inbox
      - --door=${COUNTERSIGN_DOOR_URL:-http://localhost:${COUNTERSIGN_HOST_PORT:-8700}}
      - --address=0.0.0.0:8701
    ports:
      - 127.0.0.1:${COUNTERSIGN_INBOX_HOST_PORT:-8701}:8701
    healthcheck:
      <<: *health-timing
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8701/').then((reply) => process.exit(reply.ok ? 0 : 1))"]

volumes:
  postgres:

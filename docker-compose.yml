# Temporal on PostgreSQL, its Web UI and a control worker, for one controller. Run it in the unpacked package: see
# docs/containers.md. Everything is published on loopback. `--profile mtls` adds the one way in for other machines.
name: unmoor

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-password: &password ${POSTGRES_PASSWORD:?set it in .env, for example to the output of "openssl rand -hex 24"}

services:
  postgres:
    <<: *service
    image: postgres:16
    # Each of Temporal's four services may open 20 connections, and 10 more for visibility. The default allows 100.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: *password
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, because the server that initialises the volume answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 5s
      start_period: 1m

  schema:
    image: temporalio/admin-tools:1.31.0
    command: [sh, /setup/schema.sh]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *password
    networks: [database]
    volumes:
      - ./deploy/temporal:/setup:ro
    depends_on:
      postgres:
        condition: service_healthy

  temporal:
    <<: *service
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/dynamic-config.yaml
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
    networks: [default, database]
    ports:
      - 127.0.0.1:7233:7233
    volumes:
      - ./deploy/temporal:/setup:ro
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      start_period: 1m
    depends_on:
      schema:
        condition: service_completed_successfully

  namespace:
    image: temporalio/admin-tools:1.31.0
    restart: on-failure:10
    command: [sh, /setup/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      RETENTION: 720h
    volumes:
      - ./deploy/temporal:/setup:ro
    depends_on:
      temporal:
        condition: service_healthy

  ui:
    <<: *service
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CORS_ORIGINS: http://localhost:8233
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 10s
    depends_on:
      temporal:
        condition: service_healthy

  control:
    <<: *service
    build:
      context: .
      dockerfile: deploy/Dockerfile
    image: unmoor
    command: [serve, control]
    init: true
    # It reaches Temporal on loopback, and Unisphere and Keystone by the controller's own routes.
    network_mode: host
    stop_grace_period: 30s
    volumes:
      - /etc/unmoor:/etc/unmoor:ro
      - ${CINDER_CONF_DIR:-/etc/cinder}:/etc/cinder:ro
      # The CAs that the controller trusts, and the usual homes of those that cinder.conf names.
      - /etc/ssl/certs:/etc/ssl/certs:ro
      - /etc/pki:/etc/pki:ro
      - /usr/local/share/ca-certificates:/usr/local/share/ca-certificates:ro
      - /run/unmoor:/run/unmoor
      # The hook's socket is given to a group by name.
      - /etc/group:/etc/group:ro
      - state:/var/lib/unmoor
    healthcheck:
      test:
        - CMD
        - /usr/lib/unmoor/libexec/node
        - -e
        - fetch('http://127.0.0.1:9464/healthz').then((reply) => process.exit(+!reply.ok))
      interval: 15s
      start_period: 1m
    depends_on:
      temporal:
        condition: service_healthy

  gateway:
    <<: *service
    profiles: [mtls]
    # The control service builds it.
    image: unmoor
    pull_policy: never
    command: [serve, gateway]
    init: true
    network_mode: host
    # Root only to read its key. It faces the network, so it writes nothing and can't see the cloud's credentials.
    cap_drop: [ALL]
    read_only: true
    security_opt: [no-new-privileges:true]
    ulimits:
      # Each host has up to three connections.
      nofile: 65536
    volumes:
      - /etc/unmoor/unmoor.conf:/etc/unmoor/unmoor.conf:ro
      - /etc/unmoor/tls:/etc/unmoor/tls:ro
    depends_on:
      temporal:
        condition: service_healthy

networks:
  database:
    internal: true

volumes:
  postgres:
  state:

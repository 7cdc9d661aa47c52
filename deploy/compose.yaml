# A three-node NATS cluster and replicas of each role. From this folder:
#
#   ./make-secrets secrets nats-1 nats-2 nats-3
#   PACKS=/path/to/packs docker compose up --build
#
# Add your packs' secrets to secrets/<role>.env.
name: sluice

x-nats: &nats
  image: nats:2.15.3-alpine
  command: [--config, /etc/nats/sluice/server.conf]
  env_file: secrets/nats.env
  secrets: [ca.crt, server.crt, server.key]
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -qO-, "http://127.0.0.1:8222/healthz"]
    interval: 2s
    start_period: 1m

x-nats-environment: &nats-environment
  NATS_ROUTES: '["nats://nats-1:6222", "nats://nats-2:6222", "nats://nats-3:6222"]'
  NATS_STORE: /var/lib/nats
  NATS_CA: /run/secrets/ca.crt
  NATS_SERVER_CERT: /run/secrets/server.crt
  NATS_SERVER_KEY: /run/secrets/server.key

x-sluice: &sluice
  image: sluice
  pull_policy: never
  environment:
    SLUICE_NATS: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
    NATS_CA: /run/secrets/ca.crt
  secrets: [ca.crt]
  read_only: true
  tmpfs: /tmp
  cap_drop: [ALL]

x-role: &role
  <<: *sluice
  restart: unless-stopped
  stop_grace_period: 90s # a minute above the longest step's timeout
  depends_on:
    operator: {condition: service_completed_successfully}

services:
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    volumes: ["./nats:/etc/nats/sluice:ro", "nats-1:/var/lib/nats"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    volumes: ["./nats:/etc/nats/sluice:ro", "nats-2:/var/lib/nats"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-3}
    volumes: ["./nats:/etc/nats/sluice:ro", "nats-3:/var/lib/nats"]

  # It makes the store and installs the packs. It also runs any other command:
  #   docker compose run --rm operator sluice status
  operator:
    <<: *sluice
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [sluice, pack, apply, /etc/sluice/packs]
    env_file: secrets/operator.env
    volumes: ["${PACKS:?set PACKS to the folder of your packs}:/etc/sluice/packs:ro"]
    healthcheck: {disable: true}
    depends_on:
      nats-1: {condition: service_healthy}
      nats-2: {condition: service_healthy}
      nats-3: {condition: service_healthy}

  ingest:
    <<: *role
    command: [ingest]
    env_file: secrets/ingest.env
    scale: 2
    ports: ["8080-8081:8080"]
  dispatch:
    <<: *role
    command: [dispatch]
    env_file: secrets/dispatch.env
    scale: 3
    ports: ["127.0.0.1:8091-8093:8081"] # the console
  flowrunner:
    <<: *role
    command: [flowrunner]
    env_file: secrets/flowrunner.env
    scale: 2

secrets:
  ca.crt: {file: secrets/ca.crt}
  server.crt: {file: secrets/server.crt}
  server.key: {file: secrets/server.key}

volumes:
  nats-1:
  nats-2:
  nats-3:

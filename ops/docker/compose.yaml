# A node that keeps its checkpoints in a standalone HBase, to try the two together:
#   docker compose -f ops/docker/compose.yaml up
# The dashboard is then at http://127.0.0.1:7878.
name: cougar

services:
  # HBase has no passwords, so it listens on the loopback of a network that only the node shares. A container
  # that restarts gets a new network and strands those that shared the old, so one that never fails holds it.
  network:
    image: debian:bookworm-slim
    command: [sleep, infinity]
    init: true
    user: "65534"
    # The node's port. It asks for no token, so it is published on loopback only.
    ports: ["127.0.0.1:7878:7878"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  hbase:
    build:
      context: ../..
      dockerfile: ops/docker/Dockerfile
      target: hbase
    init: true
    # Its data, and the jars that its first start fetches from Maven.
    volumes: ["hbase:/hbase"]
    network_mode: service:network
    healthcheck:
      test: [CMD, test, -e, /tmp/hbase-ready]
      interval: 5s
      start_period: 10m
    stop_grace_period: 1m
    restart: unless-stopped

  cougar:
    build:
      context: ../..
      dockerfile: ops/docker/Dockerfile
    network_mode: service:network
    depends_on:
      hbase:
        condition: service_healthy
    environment:
      COUGAR_STORE: hbase://127.0.0.1:9090/cougar
      COUGAR_SQL: /definitions.sql
      COUGAR_NO_AUTH: "true"
    volumes:
      - data:/var/lib/cougar
      - ../../examples/nginx.sql:/definitions.sql:ro
    healthcheck:
      test: [CMD, cougar, status]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 1m
    restart: unless-stopped

volumes:
  data:
  hbase:

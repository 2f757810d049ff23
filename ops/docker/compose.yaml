# A node that keeps its checkpoints in a standalone HBase, to try the two together:
#   docker compose -f ops/docker/compose.yaml up
# The dashboard is then at http://127.0.0.1:7878.
name: cougar

services:
  hbase:
    build:
      context: ../..
      dockerfile: ops/docker/Dockerfile
      target: hbase
    init: true
    # Its data, and the jars that its first start fetches from Maven.
    volumes: ["hbase:/hbase"]
    # The node's port, since it uses this container's network. It asks for no token, so it is
    # published on loopback only.
    ports: ["127.0.0.1:7878:7878"]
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
    # HBase has no passwords. Sharing its network lets it listen on loopback alone.
    network_mode: service:hbase
    depends_on:
      hbase:
        condition: service_healthy
        restart: true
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

# shellcheck shell=bash
# A PostgreSQL 15 for tests to compare with. It trusts anyone on loopback, and starts empty each time.

start_postgres() {
  local data
  require_free_ports postgres
  postgres_programs=/usr/lib/postgresql/15/bin
  [[ -x $postgres_programs/postgres ]] || fail "PostgreSQL 15 is missing: install it (on Debian, postgresql-15)"
  # It refuses to run as root, and its own user may not be let into the services' folder.
  data=${TMPDIR:-/tmp}/cougar-postgres-$(port_of postgres)
  rm -rf "$data"
  mkdir "$data"
  as_postgres=()
  if ((EUID == 0)); then
    chown postgres "$data"
    as_postgres=(setpriv --reuid postgres --regid postgres --clear-groups)
  fi
  (cd / && "${as_postgres[@]}" "$postgres_programs/initdb" --auth trust --username postgres --locale C --encoding UTF8 \
    --no-sync "$data" >/dev/null)
  launch postgres 'ready to accept connections' postgres_server -D "$data" -h 127.0.0.1 -p "$(port_of postgres)" -k '' \
    -c timezone=UTC -c fsync=off -c jit=off
}

postgres_server() {
  cd / && exec "${as_postgres[@]}" "$postgres_programs/postgres" -c "$@"
}

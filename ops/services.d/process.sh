# shellcheck shell=bash disable=SC2154 # `state` is set by ops/services
# Starts, watches and ends one process for each service. Each has a folder with its `pid` and `log`.

READY_SECONDS=180
STOP_SECONDS=60

pid_of() {
  cat "$state/$1/pid" 2>/dev/null
}

# Process ids are reused, so the process must also bear the mark that `launch` gave it.
running() {
  local pid
  pid=$(pid_of "$1") && [[ $(ps -ww -o args= -p "$pid") == *"$(cat "$state/$1/mark") "* ]]
}

listening() {
  local sockets
  sockets=$(ss -ltn 2>/dev/null || netstat -an 2>/dev/null) || fail "ss is missing: install it (on Debian, iproute2)"
  grep -Eq "^LISTEN.*:$1 |[.:]$1 .*LISTEN" <<<"$sockets"
}

# require_free_ports NAME...
require_free_ports() {
  local name
  for name; do
    if listening "$(port_of "$name")"; then
      fail "port $(port_of "$name"), for $name, is in use: set COUGAR_SERVICES_PORT to the first of eleven free ports"
    fi
  done
}

# launch SERVICE READY_TEXT RUNNER ARGUMENT...
# RUNNER is called with a NAME=VALUE to put on the command line, and the arguments.
# The service is ready when it listens and its log has READY_TEXT, if that is not empty.
launch() {
  local service=$1 folder=$state/$1 runner=$3 mark=cougar.service=$1.$$.$RANDOM pid
  printf %s "$2" >"$folder/ready"
  shift 3
  echo "$mark" >"$folder/mark"
  [[ ! -f $folder/log ]] || mv "$folder/log" "$folder/log.previous"
  # Its own process group keeps it from a Ctrl-C that is meant for the caller.
  set -m
  (cd "$folder" && "$runner" "$mark" "$@") </dev/null >"$folder/log" 2>&1 &
  pid=$!
  set +m
  disown "$pid"
  echo "$pid" >"$folder/pid"
  while kill -0 "$pid" 2>/dev/null && ! running "$service" && [[ ! -s $folder/log ]]; do
    sleep 0.05
  done
}

await_ready() {
  local folder=$state/$1 deadline=$((SECONDS + READY_SECONDS))
  until listening "$(port_of "$1")" && { [[ ! -s $folder/ready ]] || grep -qFf "$folder/ready" "$folder/log"; }; do
    if ! running "$1" || ((SECONDS > deadline)); then
      tail -n 20 "$folder/log" >&2
      end KILL "$1"
      fail "$1 did not start: see $folder/log"
    fi
    sleep 0.3
  done
}

# end SIGNAL SERVICE...
end() {
  local signal=$1 service ending=() deadline=$((SECONDS + STOP_SECONDS))
  shift
  for service; do
    if running "$service"; then
      ending+=("$service")
      send "$signal" "$service"
      # A paused process would not see the signal.
      send CONT "$service"
    fi
  done
  for service in ${ending[@]+"${ending[@]}"}; do
    while running "$service"; do
      ((SECONDS <= deadline)) || send KILL "$service"
      sleep 0.1
    done
    # Its ports close a moment after its command line goes.
    while listening "$(port_of "$service")" && ((SECONDS <= deadline)); do
      sleep 0.1
    done
    rm -f "$state/$service/pid"
  done
}

send() {
  kill -s "$1" "$(pid_of "$2")" 2>/dev/null || true
}

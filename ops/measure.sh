# shellcheck shell=bash disable=SC2154 # `cougar` and `address` are set by the script that sources this
# What the ops/measure-* scripts share: a temporary folder, and one node at a time.

work=$(mktemp -d) node=
trap 'crash; rm -rf "$work"' EXIT

call() {
  curl --silent --fail-with-body "http://$address$1" "${@:2}"
}

# start [FLAG...]: starts a node on an empty data folder, and waits until it is ready.
start() {
  "$cougar" serve --listen "$address" --data "$work/data" "$@" 2>"$work/log" &
  node=$!
  until call /readyz >/dev/null; do
    kill -0 "$node" 2>/dev/null || { cat "$work/log" >&2 && exit 1; }
    sleep 0.01
  done
}

crash() {
  [[ -z $node ]] || { kill -9 "$node" && wait "$node"; } 2>/dev/null || true
  node=
  rm -rf "$work/data"
}

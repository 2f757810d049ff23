// The node's time. A reader's own clock may be wrong, and which buckets are open is up to the node.

/** The `Date` header has whole seconds, so a smaller difference means nothing. */
const MIN_SKEW_MS = 2_000;

let skewMs = 0;

export function now() {
  return Date.now() + skewMs;
}

/** @param {Response} reply */
export function setClock(reply) {
  const difference = Date.parse(reply.headers.get("Date") ?? "") - Date.now();
  if (!Number.isNaN(difference)) skewMs = Math.abs(difference) < MIN_SKEW_MS ? 0 : difference;
}

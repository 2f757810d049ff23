// Repeats the page's refresh, at a pace that the node can afford.
//
// It polls, because a browser allows six connections to a host for all of its tabs together, and a
// live query for each panel would hold more than that.

const MIN_REST_MS = 2_000;
const MAX_REST_MS = 60_000;
/** A slow page refreshes less often: it keeps the node busy a ninth of the time at most. */
const REST_PER_WORK = 8;

/** @typedef {"done" | "failed" | "stop"} Outcome After "stop", only `run` starts another round. */

export class Pacer {
  isPaused = false;
  #round;
  #controller = new AbortController();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {(signal: AbortSignal) => Promise<Outcome>} round */
  constructor(round) {
    this.#round = round;
  }

  /** Starts a round at once, in place of any that is under way. */
  async run() {
    this.stop();
    const { signal } = (this.#controller = new AbortController());
    const began = performance.now();
    const outcome = await this.#round(signal);
    if (outcome === "stop" || signal.aborted || this.isPaused || document.hidden) return;
    // Time spent waiting for a node that is away is not work.
    const workMs = outcome === "done" ? performance.now() - began : 0;
    const rest = Math.max(MIN_REST_MS, workMs * REST_PER_WORK);
    this.#timer = setTimeout(() => this.run(), Math.min(rest, MAX_REST_MS));
  }

  stop() {
    clearTimeout(this.#timer);
    this.#controller.abort();
  }
}

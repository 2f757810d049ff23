// Requests to the node. Paths are relative, so that a proxy may serve the page under a prefix.

const TOKEN = "cougar-token";

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {{message: string, line?: number, column?: number}} problem
   */
  constructor(status, { message, line, column }) {
    super(message);
    /** 0 if the node did not answer. */
    this.status = status;
    this.line = line;
    this.column = column;
  }
}

/** It lasts as long as the tab, and is never put in an address. */
export function token() {
  return sessionStorage.getItem(TOKEN);
}

/** @param {string | null} value */
export function setToken(value) {
  if (value) sessionStorage.setItem(TOKEN, value);
  else sessionStorage.removeItem(TOKEN);
}

/**
 * Throws an `ApiError` unless the reply is a success.
 * @param {string} path
 * @param {RequestInit} [options]
 */
export async function request(path, options = {}) {
  const headers = new Headers(options.headers);
  if (token()) headers.set("Authorization", `Bearer ${token()}`);
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    options.signal?.throwIfAborted();
    throw new ApiError(0, { message: "the node does not answer" });
  });
  if (reply.ok) return reply;
  const problem = (await reply.json().catch(() => null))?.error;
  throw new ApiError(reply.status, problem ?? { message: `the node answered ${reply.status}` });
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function get(path, signal) {
  const text = await (await request(path, { signal })).text();
  signal.throwIfAborted();
  return parseJson(text);
}

/**
 * @param {string} view
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export function ask(view, query, signal) {
  return get(queryPath(view, query), signal);
}

/**
 * @param {string} view
 * @param {Query} query
 */
export function queryPath(view, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const parameters = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `v1/query/${encodeURIComponent(view)}?${parameters}`;
}

/**
 * A refusal as a value, for a part of a page that shows its own.
 * @param {unknown} error
 */
export function refusal(error) {
  if (error instanceof ApiError && error.status !== 0 && error.status !== 401) return error;
  throw error;
}

/**
 * As `JSON.parse`, but an integer that a number would round becomes a bigint.
 * @param {string} text
 */
export function parseJson(text) {
  /**
   * @param {string} _name
   * @param {unknown} value
   * @param {{source?: string}} [context]
   */
  const exact = (_name, value, context) => {
    const isRounded = typeof value === "number" && !Number.isSafeInteger(value);
    const digits = context?.source ?? "";
    return isRounded && /^-?\d+$/.test(digits) ? BigInt(digits) : value;
  };
  return /\d{16}/.test(text) ? JSON.parse(text, exact) : JSON.parse(text);
}

// Requests to the node. Paths are relative, so that a proxy may serve the page under a prefix.

import { setClock } from "./clock.js";
import { token } from "./identity.js";

/** For lists and status, which a node that works gives at once. */
const REPORT_TIMEOUT_MS = 10_000;
/** Well past the node's own deadline for a query, which is 30 s unless it was raised. */
export const QUERY_TIMEOUT_MS = 120_000;

/** @typedef {RequestInit & { timeoutMs?: number | null }} Options A null waits for any time. */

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

  get isDenial() {
    return this.status === 401 || this.status === 403;
  }
}

/**
 * Throws an `ApiError` unless the reply is a success, and `read` is done with it in time.
 * @template T
 * @param {string} path
 * @param {Options} options
 * @param {(reply: Response) => Promise<T>} read
 */
export async function request(path, { timeoutMs = REPORT_TIMEOUT_MS, ...options }, read) {
  const headers = new Headers(options.headers);
  if (token()) headers.set("Authorization", `Bearer ${token()}`);
  const deadline = new AbortController();
  const timer = timeoutMs ? setTimeout(() => deadline.abort(), timeoutMs) : undefined;
  const signal = AbortSignal.any([deadline.signal, options.signal ?? deadline.signal]);
  try {
    const reply = await fetch(path, { ...options, headers, signal });
    setClock(reply);
    if (!reply.ok) throw await problemOf(reply);
    const content = await read(reply);
    signal.throwIfAborted();
    return content;
  } catch (error) {
    options.signal?.throwIfAborted();
    if (error instanceof ApiError) throw error;
    const wait = timeoutMs && deadline.signal.aborted ? ` within ${timeoutMs / 1e3} s` : "";
    throw new ApiError(0, { message: `the node does not answer${wait}` });
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Response} reply */
async function problemOf(reply) {
  const { status } = reply;
  const problem = (await reply.json().catch(() => null))?.error;
  if (problem?.message) return new ApiError(status, problem);
  // The node explains its own failures, so this one is a proxy's.
  if (status >= 500)
    return new ApiError(0, { message: `the node does not answer (a proxy gave ${status})` });
  return new ApiError(status, { message: `the node answered ${status}` });
}

/**
 * @param {string} path
 * @param {Options} options
 */
export async function requestJson(path, options) {
  return parseJson(await request(path, options, (reply) => reply.text()));
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 */
export function get(path, signal) {
  return requestJson(path, { signal });
}

/**
 * @param {string} view
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export function ask(view, query, signal) {
  return requestJson(queryPath(view, query), { signal, timeoutMs: QUERY_TIMEOUT_MS });
}

/**
 * Runs a statement that only reads.
 * @param {string} sql
 * @param {Options} options
 * @returns {Promise<Selected>}
 */
export function runSelect(sql, options) {
  return requestJson("v1/select", { ...selectOptions(sql), ...options });
}

/**
 * @param {string} sql
 * @returns {Options}
 */
export function selectOptions(sql) {
  return { method: "POST", body: JSON.stringify({ sql }), timeoutMs: QUERY_TIMEOUT_MS };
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

// Data outside the page: as a CSV file, or through curl.

import { QUERY_TIMEOUT_MS, queryPath, request, selectOptions } from "./api.js";
import { h } from "./dom.js";
import { identity, isCustomer } from "./identity.js";
import { command, icon, iconButton, notice, openDialog, shellWord } from "./widgets.js";

/** A file has room for more rows than a panel. */
const CSV_ROWS = 10_000;
const SELECT_CSV = "v1/select?format=csv";

/**
 * @param {string} title
 * @param {string} view
 * @param {Query} query
 * @param {string} [csvSql] gives the file's rows, where the query's own would not do
 */
export function queryExport(title, view, query, csvSql) {
  const name = `${view} ${title}`;
  const csvQuery = { ...query, limit: query.limit ? CSV_ROWS : null, format: "csv" };
  const save = () =>
    csvSql
      ? download(name, SELECT_CSV, selectOptions(csvSql))
      : download(name, queryPath(view, csvQuery), { timeoutMs: QUERY_TIMEOUT_MS });
  return exportButton(title, () => queryCurl(view, query), save);
}

/** @param {string} sql */
export function statementExport(sql) {
  const save = () => download("result", SELECT_CSV, { ...selectOptions(sql), timeoutMs: null });
  return exportButton("Result", () => statementCurl(sql), save);
}

/**
 * A customer has no use for a command, and gets the file at once.
 * @param {string} title
 * @param {() => string} curl
 * @param {() => Promise<void>} save
 */
function exportButton(title, curl, save) {
  const saveAtOnce = () =>
    save().catch((error) => openDialog(title, notice("error", error.message)));
  const offer = () => {
    const onclick = () => save().catch((error) => dialog.append(notice("error", error.message)));
    const dialog = openDialog(
      title,
      h("p", {}, "The query behind this:"),
      command(curl()),
      h("button", { class: "primary", onclick }, icon("download"), "Download CSV"),
    );
  };
  return isCustomer()
    ? iconButton("download", `Export ${title}`, "Download CSV", saveAtOnce)
    : iconButton("download", `Export ${title}`, "CSV and curl", offer);
}

/**
 * @param {string} view
 * @param {Query} query
 */
function queryCurl(view, query) {
  const url = new URL(queryPath(view, query), location.href);
  const parameters = [...url.searchParams].map(([name, value]) => {
    if (/^[\w:,./-]*$/.test(value)) return `-d ${name}=${value}`;
    // A terminal would act on a control character as it is pasted.
    if (/\p{C}/u.test(value)) return `-d ${shellWord(`${name}=${encodeURIComponent(value)}`)}`;
    return `--data-urlencode ${shellWord(`${name}=${value}`)}`;
  });
  return curl(`-G ${shellWord(url.origin + url.pathname)}`, parameters);
}

/** @param {string} sql */
function statementCurl(sql) {
  /** @param {string} text */
  const escaped = (text) =>
    text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  // JSON can spell out the control characters that a terminal would act on.
  const body = /[^\P{C}\n]/u.test(sql) ? JSON.stringify({ sql }).replace(/\p{C}/gu, escaped) : sql;
  const url = new URL("v1/select", location.href).href;
  return curl(shellWord(url), [`--data-raw ${shellWord(body)}`]);
}

/**
 * @param {string} target
 * @param {string[]} flags
 */
function curl(target, flags) {
  const header = identity()?.tokens ? ['-H "Authorization: Bearer $TOKEN"'] : [];
  return [`curl ${target}`, ...header, ...flags].join(" \\\n  ");
}

/**
 * A plain link could not carry the token.
 * @param {string} name
 * @param {string} path
 * @param {import("./api.js").Options} options
 */
async function download(name, path, options) {
  const href = URL.createObjectURL(await request(path, options, (reply) => reply.blob()));
  h("a", { href, download: `${name.toLowerCase().replaceAll(" ", "-")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Statements to start from, each written to work on the node as it stands.

import { sqlName } from "./sql/text.js";
import { isNumberColumn } from "./sql/rows.js";

/** @typedef {{ streams: Stream[]; views: View[] }} Catalog */

/** The columns of `format = 'access'` that the examples read. */
const ACCESS_COLUMNS = { status: "BIGINT", path: "TEXT", client: "TEXT", bytes: "BIGINT" };

/**
 * @param {string} name
 * @param {Catalog} catalog
 */
function unused(name, { streams, views }) {
  const taken = new Set([...streams, ...views].map((object) => object.name));
  let candidate = name;
  for (let number = 2; taken.has(candidate); number++) candidate = `${name}_${number}`;
  return candidate;
}

/**
 * A stream with these columns, and the statement that makes it if the node has none.
 * @param {Partial<typeof ACCESS_COLUMNS>} needed
 * @param {Catalog} catalog
 */
function accessLog(needed, catalog) {
  const fit = catalog.streams.find(({ columns }) =>
    Object.entries(needed).every(([name, type]) =>
      columns.some((column) => column.name === name && column.type === type),
    ),
  );
  const stream = sqlName(fit?.name ?? unused("access", catalog));
  return { stream, setUp: fit ? "" : `CREATE STREAM ${stream} WITH (format = 'access');\n\n` };
}

/** @param {Catalog} catalog */
export function viewExample(catalog) {
  const { stream, setUp } = accessLog(ACCESS_COLUMNS, catalog);
  return `${setUp}CREATE VIEW ${unused("requests", catalog)} AS
SELECT path_prefix(path, 2) AS section, status,
       count(*) AS hits, approx_count_distinct(client) AS visitors, sum(bytes) AS bytes
FROM ${stream} GROUP BY section, status;`;
}

/**
 * The simplest view of a stream.
 * @param {Stream} stream
 * @param {Catalog} catalog
 */
export function countExample({ name }, catalog) {
  const view = sqlName(unused(`${name}_counts`, catalog));
  return `CREATE VIEW ${view} AS\nSELECT count(*) AS events FROM ${sqlName(name)};`;
}

/** @param {Catalog} catalog */
export function ruleExample(catalog) {
  const { stream, setUp } = accessLog({ status: ACCESS_COLUMNS.status }, catalog);
  return `${setUp}CREATE RULE ${unused("server_errors", catalog)} AS
SELECT * FROM ${stream} WHERE status >= 500;`;
}

/** @param {Catalog} catalog */
export function alertExample(catalog) {
  const view = catalog.views.find(({ measures }) => measures.some(isNumberColumn));
  const name = sqlName(view?.name ?? unused("requests", catalog));
  const measure = sqlName(view?.measures.find(isNumberColumn)?.name ?? "hits");
  // A shorter range would often hold the start of no bucket.
  const minutes = Math.max(5, Math.ceil((view?.bucket_seconds ?? 0) / 60));
  const setUp = view ? "" : `${viewExample(catalog)}\n\n`;
  return `${setUp}CREATE ALERT ${unused("too_high", catalog)} WITH (every = '15s', for = '1m') AS
SELECT MEASURE(${measure}) AS ${measure} FROM ${name}
WHERE time >= now() - INTERVAL '${minutes} minutes' HAVING MEASURE(${measure}) > 1000;`;
}

/** @param {View | undefined} view */
export function queryExample(view) {
  const numbers = view?.measures.filter(isNumberColumn).slice(0, 3) ?? [];
  if (!view || !numbers.length) return "SHOW STREAMS";
  const measures = numbers.map(({ name }) => `MEASURE(${sqlName(name)}) AS ${sqlName(name)}`);
  return `SELECT date_trunc('day', time) AS time,
       ${measures.join(",\n       ")}
FROM ${sqlName(view.name)}
GROUP BY 1 ORDER BY 1 DESC LIMIT 30`;
}

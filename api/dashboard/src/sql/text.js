// Writes names and values into SQL, so that whatever they hold stays a name or a value.

/** Those that are never a name, and those that would end a clause of a SELECT. */
const RESERVED = new Set(
  `all and as case cross distinct else end except false fetch from full group having inner
   intersect join left limit natural not null offset on or order qualify right select then true
   union using values when where window with`.split(/\s+/),
);

/** @param {string} name */
export function sqlName(name) {
  const isPlain = /^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.has(name);
  return isPlain ? name : `"${name.replaceAll('"', '""')}"`;
}

/**
 * A quoted constant takes the type of what it is compared with.
 * @param {unknown} value
 */
export function sqlValue(value) {
  return `'${String(value).replaceAll("'", "''")}'`;
}

/**
 * @param {string} expression
 * @param {unknown} value
 */
export function sqlEquals(expression, value) {
  return `${expression} ${value === null ? "IS NULL" : `= ${sqlValue(value)}`}`;
}

/** @param {(string | null | undefined)[]} conditions */
export function sqlAnd(conditions) {
  const given = conditions.flatMap((condition) => condition || []);
  return given.length > 1 ? given.map((condition) => `(${condition})`).join(" AND ") : given.at(0);
}

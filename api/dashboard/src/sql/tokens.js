// Splits SQL into tokens, which is enough to tell its words from its strings and comments.

const TOKEN = new RegExp(
  [
    /--[^\n]*|\/\*.*?\*\//,
    /[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'/,
    /"(?:[^"]|"")*"|[\p{L}_][\p{L}\p{N}_$]*/u,
    /\d[\w.]*|::|\S/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gsu",
);

/**
 * @typedef {object} Token
 * @property {string} text
 * @property {string} word in lower case, or "" unless it is a bare word
 * @property {string | null} name what it would name, if it is a word or in double quotes
 * @property {number} depth how many parentheses it is in; they are not in themselves
 * @property {number} end its end in the SQL
 * @property {boolean} isSpaced whether space or a comment comes before it
 */

/**
 * Comments are left out.
 * @param {string} sql
 */
export function tokenize(sql) {
  /** @type {Token[]} */
  const tokens = [];
  let depth = 0;
  for (const { 0: text, index } of sql.matchAll(TOKEN)) {
    if (text.startsWith("--") || text.startsWith("/*")) continue;
    if (text === ")") depth--;
    const word = /^[\p{L}_][^']*$/u.test(text) ? text.toLowerCase() : "";
    const name = text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : word || null;
    const isSpaced = index !== tokens.at(-1)?.end;
    tokens.push({ text, word, name, depth, end: index + text.length, isSpaced });
    if (text === "(") depth++;
  }
  return tokens;
}

/**
 * The tokens as one line of SQL.
 * @param {Token[]} tokens
 */
export function untokenize(tokens) {
  return tokens.map(({ text, isSpaced }, place) => (place && isSpaced ? " " : "") + text).join("");
}

/**
 * With a semicolon after its last statement, which a comment may follow.
 * @param {string} sql
 */
export function terminated(sql) {
  const last = tokenize(sql).at(-1);
  return !last || last.text === ";" ? sql : `${sql.slice(0, last.end)};${sql.slice(last.end)}`;
}

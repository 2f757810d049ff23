// Reads a view's SQL far enough to ask its stream for the events behind a number.

import { sqlName } from "../sql/text.js";
import { tokenize, untokenize } from "../sql/tokens.js";

/** @import {Token} from "../sql/tokens.js" */

const JOIN_WORDS = ["join", "left", "inner"];

export class Definition {
  /** Each key's and measure's expression, by name. @type {Map<string, Token[]>} */
  #expressions = new Map();
  #keys;

  /** @param {View} view */
  constructor({ sql, keys, measures }) {
    const tokens = tokenize(sql);
    /** @type {(word: string, also?: (place: number) => boolean) => number} */
    const find = (word, also = () => true) =>
      tokens.findIndex((token, place) => token.depth === 0 && token.word === word && also(place));
    const from = find("from", (place) => tokens[place - 1].word !== "distinct");
    const [where, group] = [find("where"), find("group", (at) => tokens[at + 1]?.word === "by")];
    const end = group < 0 ? tokens.length : group;
    const source = tokens.slice(from + 1, where < 0 ? end : where);
    const joinAt = source.findIndex(({ word }) => JOIN_WORDS.includes(word));

    /** What follows FROM: the stream, and any tables. */
    this.source = untokenize(source);
    /** Goes before a column of the stream, where a table might have one of the same name. */
    this.qualifier = joinAt < 0 ? "" : `${source[joinAt - 1].text}.`;
    this.filter = where < 0 ? undefined : untokenize(tokens.slice(where + 1, end));
    this.#keys = keys.map(({ name }) => name);
    const names = [...this.#keys, ...measures.map(({ name }) => name)];
    for (const item of commaSeparated(tokens.slice(find("select") + 1, from))) {
      this.#expressions.set(...named(item, names));
    }
  }

  /**
   * A condition on keys as one on the stream's columns, with the join that an `unnest` key needs.
   * @param {string} condition
   */
  overColumns(condition) {
    let join = "";
    const tokens = tokenize(condition).map((token, place, all) => {
      if (token.name === null || !this.#keys.includes(token.name)) return token;
      const isNoColumn =
        all[place + 1]?.text === "(" ||
        all[place - 1]?.text === "::" ||
        (all[place - 2]?.word === "extract" && all[place + 1]?.word === "from");
      if (isNoColumn) return token;
      const expression = this.#expressions.get(token.name) ?? tokenize(sqlName(token.name));
      if (expression[0].word !== "unnest") return { ...token, text: operand(expression) };
      join = ` LEFT JOIN ${untokenize(expression)} AS unnested(${sqlName(token.name)}) ON true`;
      return { ...token, text: `unnested.${sqlName(token.name)}` };
    });
    return { condition: untokenize(tokens), join };
  }

  /**
   * The first argument and the FILTER of a measure that is one aggregate and no more.
   * @param {string} measure
   * @returns {{ argument?: string; filter?: string }}
   */
  aggregate(measure) {
    const tokens = this.#expressions.get(measure) ?? [];
    const outline = outlineOf(tokens);
    if (outline !== "_()" && outline !== "_()_()") return {};
    const close = tokens.findIndex(({ text, depth }) => text === ")" && depth === 0);
    const [argument] = commaSeparated(tokens.slice(2, close));
    // After the call come FILTER, an opening parenthesis and WHERE.
    const filter = untokenize(tokens.slice(close + 4, -1));
    return { argument: operand(argument), filter: filter || undefined };
  }
}

/** @param {Token[]} tokens */
function commaSeparated(tokens) {
  /** @type {Token[][]} */
  const items = [[]];
  for (const token of tokens) {
    if (token.text === "," && token.depth === tokens[0].depth) items.push([]);
    else items[items.length - 1].push(token);
  }
  return items;
}

/**
 * A selected item's name and expression. With no alias, it is named after its column or function.
 * @param {Token[]} item
 * @param {string[]} names
 * @returns {[string, Token[]]}
 */
function named(item, names) {
  const [before, name] = [item.at(-2), item.at(-1)?.name ?? ""];
  if (before?.word === "as") return [name, item.slice(0, -2)];
  if (before?.text === ".") return [name, item];
  const followsExpression = before && /[\p{L}\p{N}_)'"]$/u.test(before.text);
  if (followsExpression && names.includes(name)) return [name, item.slice(0, -1)];
  return [item[0]?.name ?? "", item];
}

/**
 * What is outside all parentheses, with `_` for a name: `lower(a || b)` is "_()".
 * @param {Token[]} tokens
 */
function outlineOf(tokens) {
  const outer = tokens.filter(({ depth }) => depth === tokens[0].depth);
  return outer.map(({ name, text }) => (name === null ? text : "_")).join("");
}

/**
 * In parentheses, unless it is a column or a call.
 * @param {Token[]} tokens
 */
function operand(tokens) {
  const isTight = ["_", "_._", "_()"].includes(outlineOf(tokens)) && tokens[0].word !== "not";
  return isTight ? untokenize(tokens) : `(${untokenize(tokens)})`;
}

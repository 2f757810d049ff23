// Two keys against each other, such as age by gender: as groups of columns where they all fit, and
// else as a table. Whatever even that leaves out, it says.

import { go, link } from "../address.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { exact, hasWord, heading, isNumeric, keyText, measured, measureTitle } from "../format.js";
import { sqlName } from "../sql/text.js";
import { placeholder, select } from "../widgets.js";
import { only } from "./filters.js";
import { errorMark } from "./headlines.js";
import { ranking } from "./scene.js";

/** @import {Panel, PanelScene} from "./panels.js" */

/**
 * @typedef {object} Grid
 * @property {unknown[]} groups the values of the key across
 * @property {unknown[]} parts those of the key within
 * @property {(Cell | undefined)[][]} cells by group, then part
 * @property {string} largest
 */

/** @typedef {{ href: unknown; title: string; text: string; size: number }} Cell `size` is in % */

const [MAX_GROUPS, MAX_COLOURS] = [8, 4];
const [MAX_TABLE_ROWS, MAX_TABLE_COLUMNS, MAX_CELLS] = [50, 24, 1_200];
/** A table with more columns takes the room of two panels. */
const MAX_NARROW_COLUMNS = 3;

/**
 * @param {PanelScene} scene
 * @param {Measure} measure
 * @returns {Promise<Panel>}
 */
export async function pair(scene, measure) {
  const { view, address, scope, signal } = scene;
  const [across, within] = chosenKeys(view, address);
  const by = [across, within].map(sqlName).join(",");
  const query = { ...scope, by, ...ranking(measure, MAX_CELLS) };
  const answer = await ask(view.name, { ...query, limit: MAX_CELLS + 1 }, signal);
  const [rows, isCut] = [answer.rows.slice(0, MAX_CELLS), answer.rows.length > MAX_CELLS];
  const grid = gridOf(scene, measure, rows, [across, within]);
  const fitsColumns = grid.groups.length <= MAX_GROUPS && grid.parts.length <= MAX_COLOURS;

  /**
   * @param {string} key
   * @param {unknown[]} shown
   */
  const omission = (key, { length }) => {
    const count = new Set(rows.map((row) => row[key])).size;
    const all = `${isCut ? "at least " : ""}${exact(count)}`;
    return count > length && `The top ${length} of ${all} values of ${key}.`;
  };
  const omissions = [
    omission(across, grid.groups),
    omission(within, grid.parts),
    isCut && `Only the ${exact(MAX_CELLS)} largest pairs; the CSV has more.`,
  ].filter(Boolean);

  /** @type {[string, string][]} */
  const keys = view.keys.map(({ name }) => [name, name]);
  return {
    title: `${heading(across)} by ${heading(within).toLowerCase()}`,
    caption: [measureTitle(measure), errorMark(measure)],
    query,
    warnings: answer.warnings,
    body: rows.length
      ? [
          fitsColumns ? columns(grid) : shadedTable(grid),
          omissions.length > 0 && h("p", { class: "omitted" }, omissions.join(" ")),
        ]
      : placeholder("Nothing in this range"),
    footer: [
      select("Key across", keys, across, (key) => go(link({ across: key }), "across")),
      select(
        "Key within",
        keys.filter(([key]) => key !== across),
        within,
        (key) => go(link({ within: key }), "within"),
      ),
    ],
  };
}

/**
 * @param {PanelScene} scene
 * @param {Measure} measure
 * @param {Row[]} rows largest first
 * @param {string[]} keys
 * @returns {Grid}
 */
function gridOf({ linkTo }, measure, rows, [across, within]) {
  const groups = leaders(rows, across, MAX_TABLE_ROWS);
  const parts = leaders(rows, within, MAX_TABLE_COLUMNS);
  const largest = Math.max(...rows.map((row) => Math.abs(Number(row[measure.name]))), 0);
  const cells = groups.map((group) => {
    const own = rows.filter((row) => row[across] === group);
    return parts.map((part) => {
      const row = own.find((row) => row[within] === part);
      const value = row?.[measure.name];
      return (
        row && {
          href: linkTo({ ...only(across, group), ...only(within, part) }),
          title: `${keyText(group)}, ${keyText(part)}: ${measured(measure, value, 1e15)}`,
          text: measured(measure, value, 1e5),
          size: (100 * Math.abs(Number(value))) / (largest || 1),
        }
      );
    });
  });
  return { groups, parts, cells, largest: measured(measure, largest) };
}

/** @param {Grid} grid */
function columns({ groups, parts, cells, largest }) {
  /** @param {number} place */
  const colour = (place) => `--colour: var(--line-${place})`;
  /** @type {(cell: Cell | undefined, place: number) => HTMLElement} */
  const column = (cell, place) => {
    if (!cell) return h("span");
    const { href, title, size } = cell;
    return h("a", {
      href,
      title,
      "aria-label": title,
      style: `--size: ${size}%; ${colour(place)}`,
    });
  };
  const legend = parts.map((part, at) =>
    h("li", { style: colour(at) }, h("bdi", {}, keyText(part))),
  );
  const body = groups.map((group, at) =>
    h(
      "div",
      {},
      h("div", {}, cells[at].map(column)),
      h("bdi", { title: keyText(group) }, keyText(group)),
    ),
  );
  return [
    h("ul", { class: "legend" }, legend),
    h("div", { class: "columns", "data-top": largest }, body),
  ];
}

/** @param {Grid} grid */
function shadedTable({ groups, parts, cells }) {
  /** @type {(value: unknown, scope: string) => HTMLElement} */
  const header = (value, scope) =>
    h("th", { scope, title: keyText(value) }, h("bdi", {}, keyText(value)));
  /** @param {Cell | undefined} cell */
  const shaded = (cell) => {
    if (!cell) return h("td");
    const { href, title, text, size } = cell;
    return h(
      "td",
      {},
      h("a", { href, title, "aria-label": title, style: `--size: ${size}%` }, text),
    );
  };
  const head = h(
    "tr",
    {},
    h("td"),
    parts.map((part) => header(part, "col")),
  );
  const body = groups.map((group, at) => h("tr", {}, header(group, "row"), cells[at].map(shaded)));
  const whole = h("table", {}, h("thead", {}, head), h("tbody", {}, body));
  const width = parts.length > MAX_NARROW_COLUMNS ? "wide" : "narrow";
  return [
    h("div", { class: `scroll shaded ${width}` }, whole),
    h("p", { class: "scroll-hint" }, "Scroll the table to see the rest."),
  ];
}

/**
 * Shows the hint under a panel's table if some of that is out of sight. Many systems hide scroll
 * bars.
 * @param {Element} panel
 */
export function markOverflow(panel) {
  const box = panel.querySelector(".shaded");
  const isCut = box && (box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight);
  panel.classList.toggle("overflows", Boolean(isCut));
}

/**
 * @param {View} view
 * @param {URLSearchParams} address
 */
function chosenKeys({ keys }, address) {
  const names = keys.map(({ name }) => name);
  /**
   * @param {string[]} among
   * @param {string} parameter
   * @param {string} words
   */
  const choose = (among, parameter, words) =>
    among.find((name) => name === address.get(parameter)) ??
    among.find((name) => hasWord(name, words));
  const across = choose(names, "across", "age|hour") ?? names[0];
  const others = names.filter((name) => name !== across);
  return [across, choose(others, "within", "gender|sex") ?? others[others.length - 1]];
}

/**
 * The values of `key` that have the largest cells. They are then put in their own order, so that
 * places and colours hold still as the numbers move.
 * @param {Row[]} rows
 * @param {string} key
 * @param {number} most
 */
function leaders(rows, key, most) {
  const values = [...new Set(rows.map((row) => row[key]))].slice(0, most);
  return values.sort((left, right) =>
    isNumeric(left) && isNumeric(right)
      ? Number(left) - Number(right)
      : keyText(left).localeCompare(keyText(right)),
  );
}

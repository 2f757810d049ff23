// Two keys against each other, such as age by gender, as groups of columns.

import { go, link } from "../address.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { hasWord, heading, isNumeric, keyText, measured, measureTitle } from "../format.js";
import { placeholder, select } from "../widgets.js";
import { only, sqlName } from "./filters.js";
import { errorMark } from "./headlines.js";
import { ranking } from "./scene.js";

/**
 * @import {
 *   Panel,
 *   PanelScene
 * } from "./panels.js"
 */

const [MOST_GROUPS, MOST_COLOURS, MOST_CELLS] = [8, 4, 1_000];

/**
 * @param {PanelScene} scene
 * @param {Measure} measure
 * @returns {Promise<Panel>}
 */
export async function pair({ view, address, scope, signal, linkTo }, measure) {
  const [across, within] = chosenKeys(view, address);
  const by = [across, within].map(sqlName).join(",");
  const query = { ...scope, by, ...ranking(measure, MOST_CELLS) };
  const { rows } = await ask(view.name, query, signal);
  const [groups, colours] = [
    leaders(rows, across, MOST_GROUPS),
    leaders(rows, within, MOST_COLOURS),
  ];
  const cells = groups.map((group) =>
    colours.map(
      (part) => rows.find((row) => row[across] === group && row[within] === part)?.[measure.name],
    ),
  );
  const largest = Math.max(...cells.flat().map((value) => Math.abs(Number(value ?? 0)))) || 1;

  /**
   * @param {unknown} group
   * @param {unknown} value
   * @param {number} place
   */
  const column = (group, value, place) => {
    const title = `${keyText(group)}, ${keyText(colours[place])}: ${measured(measure, value)}`;
    const href = linkTo({ ...only(across, group), ...only(within, colours[place]) });
    const size = (100 * Math.abs(Number(value ?? 0))) / largest;
    return h("a", {
      href,
      title,
      "aria-label": title,
      style: `--size: ${size}%; --colour: var(--line-${place})`,
    });
  };
  const legend = h(
    "ul",
    { class: "legend" },
    colours.map((part, place) =>
      h("li", { style: `--colour: var(--line-${place})` }, h("bdi", {}, keyText(part))),
    ),
  );
  const columns = h(
    "div",
    { class: "columns", "data-top": measured(measure, largest) },
    groups.map((group, at) =>
      h(
        "div",
        {},
        h(
          "div",
          {},
          cells[at].map((value, place) => column(group, value, place)),
        ),
        h("bdi", { title: keyText(group) }, keyText(group)),
      ),
    ),
  );

  /** @type {[string, string][]} */
  const keys = view.keys.map(({ name }) => [name, name]);
  return {
    title: `${heading(across)} by ${heading(within).toLowerCase()}`,
    caption: [measureTitle(measure), errorMark(measure)],
    query,
    body: rows.length ? [legend, columns] : placeholder("Nothing in this range"),
    footer: [
      select("Key across", keys, across, (key) => go(link({ across: key }))),
      select(
        "Key within",
        keys.filter(([key]) => key !== across),
        within,
        (key) => go(link({ within: key })),
      ),
    ],
  };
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

// The values of one key, ranked by the chosen measure. Paths can be opened level by level.

import { link } from "../address.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { exact, heading, measured, measureTitle } from "../format.js";
import { bars } from "./bars.js";
import { depthOf, only, sqlName } from "./filters.js";
import { errorMark } from "./headlines.js";
import { ranking } from "./scene.js";

/**
 * @import {
 *   Panel,
 *   PanelScene
 * } from "./panels.js"
 */

const [FEW, MANY] = [7, 100];

/** The keys, by view and name, that were seen to hold paths. @type {Set<string>} */
const pathKeys = new Set();

/**
 * @param {PanelScene} scene
 * @param {Column} column
 * @returns {Promise<Panel>}
 */
export async function breakdown(scene, column) {
  const { view, address, measure, scope, total, signal, linkTo } = scene;
  const key = column.name;
  const id = JSON.stringify([view.name, key]);
  const folder = address.get(`under.${key}`);
  const hasPaths = pathKeys.has(id) || folder !== null;
  const isTree = hasPaths && !address.has(`flat.${key}`) && !address.has(`is.${key}`);
  const depth = folder === null ? 1 : depthOf(folder) + 1;
  const by = isTree ? `path_prefix(${sqlName(key)}, ${depth}) AS ${sqlName(key)}` : sqlName(key);
  const limit = address.has(`more.${key}`) ? MANY : FEW;
  const query = { ...scope, by, ...ranking(measure, limit) };
  const { rows } = await ask(view.name, { ...query, limit: limit + 1 }, signal);
  if (!hasPaths && arePaths(rows.map((row) => row[key]))) {
    pathKeys.add(id);
    return breakdown(scene, column);
  }

  const items = rows.slice(0, limit).map((row) => {
    const [label, value] = [row[key], measure && row[measure.name]];
    const isFolder = isTree && typeof label === "string" && label !== "/" && label !== folder;
    return {
      label,
      value,
      text: measure ? measured(measure, value) : "",
      title: measure ? exact(value) : "",
      aside: total !== null && share(Number(value) / total),
      href: linkTo(isFolder ? { [`under.${key}`]: label } : only(key, label)),
      leadsDeeper: isFolder,
    };
  });
  /**
   * @param {string} name
   * @param {string} turnOn
   * @param {string} turnOff
   */
  const toggle = (name, turnOn, turnOff) =>
    h(
      "a",
      { href: linkTo({ [name]: address.has(name) ? null : "" }) },
      address.has(name) ? turnOff : turnOn,
    );
  return {
    title: heading(key),
    caption: measure && [measureTitle(measure), errorMark(measure)],
    query,
    body: [folder !== null && trail(key, folder), bars(items)],
    footer: [
      rows.length > FEW && toggle(`more.${key}`, "Show more", "Show fewer"),
      rows.length > MANY && h("span", {}, `The first ${MANY}; the CSV has more`),
      hasPaths && toggle(`flat.${key}`, "Whole paths", "By section"),
    ],
  };
}

/** @param {number} fraction */
function share(fraction) {
  return fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`;
}

/**
 * Whether most are paths or URLs, and some have levels.
 * @param {unknown[]} values
 */
function arePaths(values) {
  const paths = values
    .map((value) => String(value).replace(/^https?:\/\/[^/]*/, ""))
    .filter((path) => path.startsWith("/"));
  return paths.length > values.length / 2 && paths.some((path) => /^\/[^/]+\/./.test(path));
}

/**
 * The way back up from a folder.
 * @param {string} key
 * @param {string} folder
 */
function trail(key, folder) {
  const segments = folder.split("/");
  return h(
    "nav",
    { class: "trail", "aria-label": `Levels of ${key}` },
    segments.map((segment, place) => {
      const href = link({
        [`under.${key}`]: segments.slice(0, place + 1).join("/") || null,
        [`is.${key}`]: null,
      });
      return h("a", { href }, h("bdi", {}, place === 0 && !segment ? "All" : segment));
    }),
  );
}

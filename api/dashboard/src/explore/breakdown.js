// The values of one key, ranked by the chosen measure. Paths can be opened level by level.

import { link, pin } from "../address.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { exact, heading, keyText, measured, measureTitle } from "../format.js";
import { sqlAnd, sqlEquals, sqlName } from "../sql/text.js";
import { bars } from "./bars.js";
import { eventsButton } from "./events.js";
import { only } from "./filters.js";
import { errorMark } from "./headlines.js";
import { arePaths, isFolder, levelSql, segmentsOf, withoutHost } from "./paths.js";
import { ranking } from "./scene.js";

/** @import {Panel, PanelScene} from "./panels.js" */

const [FEW, MANY] = [7, 100];
/** Events may arrive between the query for the total and this one. */
const MAX_SHARE = 1.05;

/**
 * @param {PanelScene} scene
 * @param {Column} column
 * @returns {Promise<Panel>}
 */
export async function breakdown(scene, column) {
  const { view, address, measure, span, scope, total, signal, linkTo } = scene;
  const key = column.name;
  const folder = address.get(`under.${key}`);
  const hasPaths = column.type === "TEXT" && (address.has(`tree.${key}`) || folder !== null);
  const isTree = hasPaths && !address.has(`flat.${key}`) && !address.has(`is.${key}`);
  const depth = segmentsOf(folder ?? "").length + 1;
  const expression = isTree ? levelSql(key, depth) : sqlName(key);
  const by = isTree ? `${expression} AS ${sqlName(key)}` : expression;
  const limit = address.has(`more.${key}`) ? MANY : FEW;
  const query = { ...scope, by, ...ranking(measure, limit) };
  const { rows, warnings } = await ask(view.name, { ...query, limit: limit + 1 }, signal);
  if (!hasPaths && arePaths(rows.map((row) => row[key]))) {
    // A filter may leave only values that do not look like paths, so the finding must be kept.
    pin({ [`tree.${key}`]: "" });
    const pinned = new URLSearchParams([...address, [`tree.${key}`, ""]]);
    return breakdown({ ...scene, address: pinned }, column);
  }

  const shares = rows.map((row) => (measure && total ? Number(row[measure.name]) / total : NaN));
  // With negative values, such as refunds, the rest add up to more than the whole.
  const hasShares =
    shares.every((share) => share >= 0) && shares.reduce((sum, it) => sum + it, 0) <= MAX_SHARE;
  const items = rows.slice(0, limit).map((row, place) => {
    const [label, value] = [row[key], measure && row[measure.name]];
    const isInTree = isTree && typeof label === "string";
    const opens = isInTree && isFolder(label, depth);
    const where = sqlAnd([scope.where, sqlEquals(expression, label)]);
    const subject = `${key} ${keyText(label)}`;
    return {
      // The trail has the host.
      label: isInTree && folder !== null ? withoutHost(label) : label,
      value,
      text: measure ? measured(measure, value) : "",
      title: measure ? exact(value) : "",
      aside: hasShares && shareText(shares[place]),
      href: linkTo(opens ? { [`under.${key}`]: label } : only(key, label)),
      leadsDeeper: opens && !label.endsWith("/"),
      action: span && eventsButton(subject, { view, span, zone: scope.tz, where, measure }),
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
    warnings,
    // The trail keeps its place when empty, so that the rows keep theirs, and the focus with them.
    body: [trail(key, folder), bars(items)],
    footer: [
      rows.length > FEW && toggle(`more.${key}`, "Show more", "Show fewer"),
      rows.length > MANY && h("span", {}, `The first ${MANY}; the CSV has more`),
      hasPaths && toggle(`flat.${key}`, "Whole paths", "By section"),
    ],
  };
}

/** @param {number} fraction */
function shareText(fraction) {
  if (fraction > 0 && fraction < 0.005) return "<1%";
  return fraction > 0.995 && fraction < 1 ? ">99%" : `${Math.round(100 * Math.min(fraction, 1))}%`;
}

/**
 * The way back up from a folder.
 * @param {string} key
 * @param {string | null} folder
 */
function trail(key, folder) {
  const segments = segmentsOf(folder ?? "");
  const steps = ["All", ...segments].map((segment, depth) => {
    const above = segments.slice(0, depth).join("") || null;
    const href = link({ [`under.${key}`]: above, [`is.${key}`]: null });
    return h("a", { href }, h("bdi", {}, segment.replace(/^\/(?=.)/, "")));
  });
  const attributes = { class: "trail", "aria-label": `Levels of ${key}`, hidden: folder === null };
  return h("nav", attributes, folder !== null && steps);
}

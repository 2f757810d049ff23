// Builds and updates elements. Strings only ever become text nodes and attribute values.

import { Link } from "./address.js";

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | (Leaf | Leaf[])[])[]} Child */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit"]);
const SVG_TAGS = new Set(["svg", "path"]);

/**
 * @template {string} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} [attributes] `on...` are handlers; false and null are left out
 * @param {Child[]} children
 * @returns {Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement}
 */
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) Object.assign(element, { [name]: value });
    else if (isPresent(value)) set(element, name, value === true ? "" : String(value));
    if (value instanceof Link) element.dataset.changes = JSON.stringify(value.changes);
  }
  element.append(...nodes(children));
  return /** @type {any} */ (element);
}

/**
 * Gives `parent` these children, changing in place the ones that it has. Focus, scrolling, a
 * selection and a half-made click all outlive a live update that way.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const [present, wanted] = [[...parent.childNodes], nodes(children)];
  wanted.forEach((node, place) => {
    if (place < present.length) patch(present[place], node);
    else parent.append(node);
  });
  for (const node of present.slice(wanted.length)) node.remove();
}

/**
 * @param {ChildNode} present
 * @param {Node} wanted
 */
function patch(present, wanted) {
  if (present.nodeName !== wanted.nodeName) return present.replaceWith(wanted);
  if (present instanceof Text) {
    if (present.data !== wanted.nodeValue) present.nodeValue = wanted.nodeValue;
    return;
  }
  const [element, model] = /** @type {HTMLElement[]} */ ([present, wanted]);
  // Whether a `details` is open is up to the reader.
  for (const name of element.getAttributeNames()) {
    if (!model.hasAttribute(name) && name !== "open") element.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (element.getAttribute(name) !== value) set(element, name, value);
  }
  for (const name of HANDLERS) element[name] = /** @type {any} */ (model[name]);
  const choice = model instanceof HTMLSelectElement ? model.value : null;
  update(element, [...model.childNodes]);
  if (element instanceof HTMLSelectElement && element.value !== choice)
    element.value = choice ?? "";
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function set(element, name, value) {
  // The content security policy refuses the attribute, but not the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}

/** @param {Child[]} children */
function nodes(children) {
  const leaves = children.flat(3).filter(isPresent);
  return leaves.map((leaf) => (leaf instanceof Node ? leaf : new Text(String(leaf))));
}

// Builds elements, and brings the page up to date with them in place. Text enters only as text nodes.
"use strict";

/** Runs of the scripts that are written from right to left. */
const RIGHT_TO_LEFT = /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;
/** Characters that cannot be seen, or that turn the text after them around. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/**
 * A sender chooses its tag, which must not reorder the path or the sentence around it.
 * @type {(text: string) => (string | HTMLElement)[]}
 */
function isolated(text) {
  const visible = text.replace(CONTROLS, (control) => `\\u{${control.codePointAt(0).toString(16)}}`);
  const isolate = (run) => Object.assign(document.createElement("bdi"), { textContent: run });
  return visible.split(RIGHT_TO_LEFT).map((run, index) => (index % 2 ? isolate(run) : run)).filter(Boolean);
}

/** `name` is a tag and its classes, as in `p.quiet`. @type {(name: string, ...children: any[]) => HTMLElement} */
function html(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const present = children.flat(Infinity).filter(Boolean);
  element.append(...present.flatMap((child) => (typeof child === "string" ? isolated(child) : child)));
  return element;
}

/** @type {(attributes: object, element: Element) => Element} */
function having(attributes, element) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** A key lets an element keep its place in the page while its siblings come and go. @type {(key: string, element: Element) => Element} */
const keyed = (key, element) => having({ "data-key": key }, element);

/** @type {(tag: string, attributes: object, ...children: any[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.append(...children);
  return having(attributes, element);
}

/** Replaces only the words that differ, so that a selection of the others survives. @type {(node: Text, text: string) => void} */
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  let [start, end] = [0, 0];
  const shorter = Math.min(old.length, text.length);
  while (start < shorter && old[start] === text[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

/** Makes `node` like `model`. @type {(node: Node, model: Node) => void} */
function patch(node, model) {
  if (node instanceof Text) return patchText(node, model.data);
  for (const { name } of [...node.attributes]) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patchChildren(node, [...model.childNodes]);
}

/**
 * Reuses each child that has a model's name and key. Focus, scroll and selection belong to nodes, and so survive.
 * @type {(parent: Element, models: Node[]) => void}
 */
function patchChildren(parent, models) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const unused = new Map([...parent.childNodes].map((node) => [identity(node), []]));
  for (const node of parent.childNodes) unused.get(identity(node)).push(node);
  const nodes = models.map((model) => {
    const node = unused.get(identity(model))?.shift();
    if (node) patch(node, model);
    return node ?? model;
  });
  for (const node of [...unused.values()].flat()) node.remove();

  // Moving a node ends a selection in it, so the others are moved around the one that has it.
  const selection = getSelection();
  const selected = selection.isCollapsed ? -1 : nodes.findIndex((node) => node.contains(selection.anchorNode));
  if (selected > 0 && nodes.some((node, index) => parent.childNodes[index] !== node)) nodes[selected].before(...nodes.slice(0, selected));
  let previous = null;
  for (const [index, node] of nodes.entries()) {
    const next = previous ? previous.nextSibling : parent.firstChild;
    if (node !== next && index !== selected) parent.insertBefore(node, next);
    previous = node;
  }
}

/** @type {(id: string, ...children: any[]) => void} */
const fill = (id, ...children) => patchChildren(document.getElementById(id), [...html("div", ...children).childNodes]);

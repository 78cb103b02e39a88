// Text only ever goes into the page as text: nothing here or elsewhere parses HTML.

export const $ = (id) => document.getElementById(id);

export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

/** Leaves the same text alone, so that a screen reader does not say it again. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const shapes = new WeakMap();

/** Builds the children anew only when `shape` differs, so that focus and selection last. */
export function fill(parent, shape, build) {
  const key = JSON.stringify(shape);
  if (shapes.get(parent) !== key) parent.replaceChildren(...build());
  shapes.set(parent, key);
}

/** Gives each item's element. One whose key stays is left in place, with its focus and whatever is typed in it. */
export function keyed(parent, items, keyOf, build) {
  const old = new Map([...parent.children].map((element) => [element.key, element]));
  const elements = items.map((item) => old.get(keyOf(item)) ?? Object.assign(build(item), { key: keyOf(item) }));
  for (const element of old.values()) if (!elements.includes(element)) element.remove();
  elements.forEach((element, at) => parent.children[at] === element || parent.insertBefore(element, parent.children[at] ?? null));
  return elements;
}

let fading;

export function toast(message, refused = false, undo = null) {
  const button = make("button", { onclick: () => (toast(""), undo()) }, "Undo");
  $("toast").replaceChildren(...[message, undo && button].filter(Boolean));
  $("toast").classList.toggle("refused", refused);
  clearTimeout(fading);
  if (message) fading = setTimeout(() => toast(""), undo ? 15000 : 3000 + 60 * message.length);
}

/** A message that stays until it is closed. */
export function pin(message) {
  const close = make("button", { onclick: () => pin("") }, "Close");
  $("pinned").replaceChildren(...(message ? [make("span", {}, message), close] : []));
}

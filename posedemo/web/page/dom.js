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

let fading;

export function toast(message, refused = false) {
  $("toast").textContent = message;
  $("toast").classList.toggle("refused", refused);
  clearTimeout(fading);
  fading = setTimeout(() => write($("toast"), ""), 3000 + 60 * message.length);
}

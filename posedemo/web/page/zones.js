// Zones are kept in fractions of the frame. The program says how those map to the picture.

import { change } from "./api.js";
import { $, fill, make, toast, write } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CLOSING_PX = 14;
let zones = [];
let counts = new Map();
let toPicture = null;
let draft = null; // the corners so far, while one is drawn
let dragging = false;
let typing = null; // the box of a name

export function showZones(fromProgram) {
  if (!dragging) zones = fromProgram;
  render();
}

export function showCounts(status) {
  counts = new Map(Object.entries(status.zones));
  toPicture = status.to_picture && new DOMMatrix(status.to_picture);
  render();
}

const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);
const round = (value) => Math.round(value * 1000) / 1000;
const colour = (index) => `var(--zone-${index % 6})`;

function mapped(matrix, [x, y]) {
  const point = matrix.transformPoint({ x, y });
  return [point.x, point.y];
}

const inFrame = (point) => mapped(toPicture.inverse(), point);
const asCorner = (point) => inFrame(point).map((value) => round(clamp(value)));

function pointer(event) {
  const box = $("picture").getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

function commit() {
  render();
  change({ zone: structuredClone(zones) }).catch((error) => {
    toast(error.message, true);
    typing = null; // so that a refused name is put back
  });
}

/** Moves one corner, or with none the whole zone, by a step on the picture, and no further than the frame's edge. */
function moved(points, corner, step) {
  const moving = corner === null ? points : [points[corner]];
  const origin = inFrame([0, 0]);
  const shift = inFrame(step).map((value, axis) => {
    const along = moving.map((point) => point[axis]);
    return clamp(value - origin[axis], -Math.min(...along), 1 - Math.max(...along));
  });
  return points.map((point) => (moving.includes(point) ? point.map((at, axis) => round(at + shift[axis])) : point));
}

function movable(element, index, corner) {
  element.onpointerdown = (down) => {
    if (down.button !== 0) return;
    const [from, points] = [pointer(down), zones[index].points];
    dragging = true;
    element.setPointerCapture(down.pointerId);
    element.onpointermove = (move) => {
      zones[index].points = moved(points, corner, pointer(move).map((value, axis) => value - from[axis]));
      render();
    };
    element.onpointerup = element.onpointercancel = (end) => {
      dragging = false;
      element.onpointermove = element.onpointerup = element.onpointercancel = null;
      if (end.type === "pointercancel") zones[index].points = points; // the finger meant to scroll
      if (zones[index].points === points) render();
      else commit();
    };
  };
  element.onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const step = ARROWS[event.key].map((value) => value * (event.shiftKey ? 0.05 : 0.01));
    zones[index].points = moved(zones[index].points, corner, step);
    commit();
  };
  return element;
}

function add(points) {
  let number = 1;
  while (zones.some((zone) => zone.name === `zone ${number}`)) number++;
  zones.push({ name: `zone ${number}`, points });
  draft = null;
  commit();
  $("zones").lastChild.querySelector("input").select();
}

function listItem(_, index) {
  const [oninput, onblur] = [(event) => (typing = event.target), () => (typing = null)];
  const rename = (event) => {
    zones[index].name = event.target.value;
    commit();
  };
  const remove = () => {
    zones.splice(index, 1);
    commit();
    $("draw").focus();
  };
  return make(
    "li",
    { "--colour": colour(index) },
    make("input", { type: "text", maxlength: 64, "aria-label": `Name of zone ${index + 1}`, oninput, onblur, onchange: rename }),
    make("output", { "aria-label": `People in zone ${index + 1}`, "aria-live": "off" }),
    make("button", { "aria-label": `Remove zone ${index + 1}`, onclick: remove }, "×"),
  );
}

function polygon(_, index) {
  const element = document.createElementNS($("shapes").namespaceURI, "polygon");
  element.style.setProperty("--colour", colour(index));
  return movable(element, index, null);
}

function handles(zone, index) {
  const handle = (kind, label, corner, ...words) =>
    movable(make("button", { class: kind, "aria-label": label }, ...words), index, corner);
  return make(
    "div",
    { "--colour": colour(index) },
    handle("label", `Move zone ${index + 1} with the arrow keys`, null, make("span"), make("span")),
    ...zone.points.map((_, corner) => handle("corner", `Corner ${corner + 1} of zone ${index + 1}`, corner)),
  );
}

function render() {
  fill($("zones"), zones.length, () => zones.map(listItem));
  zones.forEach((zone, index) => {
    const [name, count] = $("zones").children[index].children;
    if (typing !== name && name.value !== zone.name) name.value = zone.name;
    name.size = Math.max(name.value.length, 4);
    write(count, String(counts.get(zone.name) ?? 0));
  });

  const shown = !toPicture ? [] : draft ? [...zones, { name: "", points: draft }] : zones;
  const shape = shown.map((zone) => zone.points.length);
  fill($("shapes"), shape, () => shown.map(polygon));
  fill($("handles"), shape, () => shown.map(handles));
  shown.forEach((zone, index) => place(zone, $("shapes").children[index], ...$("handles").children[index].children));

  $("picture").classList.toggle("drawing", Boolean(draft));
  $("draw").hidden = $("box").hidden = Boolean(draft);
  $("done").hidden = $("cancel").hidden = !draft;
  $("draw").disabled = $("box").disabled = !toPicture;
  $("done").disabled = !draft || draft.length < 3;
  const cropped = $("handles").querySelector(".beyond") ? "Dashed corners lie beyond the picture. fit: contain shows them." : "";
  const hint = zones.length ? cropped : "A zone counts the people whose feet are in it.";
  write($("zone-hint"), draft ? "Click each corner on the picture." : hint);
}

function place(zone, outline, label, ...corners) {
  const points = zone.points.map((point) => mapped(toPicture, point));
  const reachable = points.map((point) => point.map((value) => clamp(value, 0.01, 0.99))); // `cover` crops the frame
  const middle = [0, 1].map((axis) => reachable.reduce((sum, point) => sum + point[axis], 0) / points.length);
  outline.setAttribute("points", points.join(" "));
  outline.classList.toggle("occupied", counts.get(zone.name) > 0);
  label.hidden = !zone.name;
  write(label.firstChild, zone.name);
  write(label.lastChild, ` · ${counts.get(zone.name) ?? 0}`);
  corners.forEach((corner, at) => corner.classList.toggle("beyond", points[at].some((value) => Math.abs(value - 0.5) > 0.502)));
  [label, ...corners].forEach((element, at) => {
    const [x, y] = at ? reachable[at - 1] : middle;
    Object.assign(element.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  });
}

function setDraft(corners) {
  draft = corners;
  render();
}

$("draw").onclick = () => setDraft([]);
$("cancel").onclick = () => setDraft(null);
$("done").onclick = () => add(draft);
$("box").onclick = () => add([[0.35, 0.6], [0.65, 0.6], [0.65, 0.95], [0.35, 0.95]].map(asCorner));
$("picture").onclick = (event) => {
  if (!draft || !toPicture) return;
  const { clientWidth, clientHeight } = $("picture");
  const corner = asCorner(pointer(event));
  const [x, y] = mapped(toPicture, corner);
  const again = draft.some((other) => {
    const [otherX, otherY] = mapped(toPicture, other);
    return Math.hypot((x - otherX) * clientWidth, (y - otherY) * clientHeight) < CLOSING_PX;
  });
  if (!again) setDraft([...draft, corner]);
  else if (draft.length >= 3) add(draft);
};
addEventListener("keydown", (event) => {
  if (draft && event.key === "Escape") setDraft(null);
  if (draft?.length >= 3 && event.key === "Enter" && event.target === document.body) add(draft);
});

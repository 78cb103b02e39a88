// The program describes its live settings, and this gives each a control.

import { change } from "./api.js";
import { $, fill, make, toast, write } from "./dom.js";

const TITLES = { look: "Look", window: "Look", inference: "People", analysis: "People" };
const MOST_BUTTONS = 5;
const ERROR_MS = 12000;
const rows = new Map();

/** Each gives its element, and how to show a value in it. `send` takes the user's. */
const CONTROLS = {
  switch(field, named, send) {
    const box = make("input", { ...named, type: "checkbox", role: "switch", onchange: () => send(box.checked) });
    return [box, (value) => (box.checked = value)];
  },
  choice(field, named, send) {
    if (!field.many && field.choices.length > MOST_BUTTONS) return CONTROLS.menu(field, named, send);
    const chosen = () => field.choices.filter((_, index) => boxes[index].checked);
    const onchange = () => send(field.many ? chosen() : chosen()[0]);
    const boxes = field.choices.map(() => make("input", { type: field.many ? "checkbox" : "radio", name: field.key, onchange }));
    const labels = boxes.map((box, index) => make("label", {}, box, field.choices[index]));
    const show = (value) => boxes.forEach((box, index) => (box.checked = [value].flat().includes(field.choices[index])));
    return [make("div", { ...named, class: "choice", role: "group" }, ...labels), show];
  },
  menu(field, named, send) {
    const choices = field.blank ? [null, ...field.choices] : field.choices;
    const options = choices.map((choice) => make("option", {}, choice ?? field.blank));
    const menu = make("select", { ...named, onchange: () => send(choices[menu.selectedIndex]) }, ...options);
    return [menu, (value) => (menu.selectedIndex = choices.indexOf(value))];
  },
  slider({ min, max, step }, named, send) {
    const [oninput, onchange] = [() => write(figure, range.value), () => send(range.valueAsNumber)];
    const range = make("input", { ...named, type: "range", min, max, step, oninput, onchange });
    const figure = make("output", { "aria-live": "off" });
    return [make("div", { class: "row" }, range, figure), (value) => write(figure, String((range.value = value)))];
  },
  text(field, named, send) {
    const onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      onchange();
    };
    const onchange = () => send(area.value || (field.optional ? null : ""));
    const area = make("textarea", { ...named, rows: 1, placeholder: field.optional ? "default" : "", onkeydown, onchange });
    return [area, (value) => (area.value = value ?? "")];
  },
  colour(field, named, send) {
    if (field.many) return CONTROLS.swatches(field, named, send);
    const text = make("input", { ...named, type: "text", placeholder: "default", onchange: () => send(text.value || null) });
    const picker = make("input", { type: "color", "aria-label": `Pick: ${field.key}`, onchange: () => send(picker.value) });
    const show = (value) => ([text.value, picker.value] = [value ?? "", value ?? "#000000"]);
    return [make("div", { class: "row" }, picker, text), show];
  },
  swatches(field, named, send) {
    const list = make("span", { class: "swatches" });
    const chosen = () => [...list.children].map((picker) => picker.value);
    const swatch = (_, at) => make("input", { type: "color", "aria-label": `Colour ${at + 1}`, onchange: () => send(chosen()) });
    const more = make("button", { "aria-label": "Add a colour", onclick: () => send([...chosen(), "#4de8d2"]) }, "+");
    const fewer = make("button", { "aria-label": "Remove the last colour", onclick: () => send(chosen().slice(0, -1)) }, "−");
    const show = (colours) => {
      fill(list, colours.length, () => colours.map(swatch));
      colours.forEach((colour, at) => (list.children[at].value = colour));
      fewer.disabled = !colours.length;
    };
    return [make("div", { ...named, class: "buttons", role: "group" }, list, more, fewer), show];
  },
  json(field, named, send) {
    const parsed = (text) => {
      try {
        return JSON.parse(text);
      } catch {
        return text; // the program says what is wrong with it
      }
    };
    const [area, show] = CONTROLS.text(field, named, (text) => send(parsed(text)));
    return [area, (value) => show(JSON.stringify(value))];
  },
};

function row(field) {
  const [table, name] = field.key.includes(".") ? field.key.split(".") : [null, field.key];
  const id = `setting-${field.key}`;
  const error = make("span", { class: "error", role: "alert" });
  let shown, fading;
  const send = async (value) => {
    try {
      if (field.slow) toast(`Switching to ${value}…`);
      await change(table ? { [table]: { [name]: value } } : { [name]: value });
      if (field.slow) toast(`Switched to ${value}.`);
      write(error, "");
    } catch (refusal) {
      if (field.slow) toast(refusal.message, true);
      write(error, refusal.message);
      clearTimeout(fading);
      fading = setTimeout(() => write(error, ""), ERROR_MS);
    }
    shown = undefined;
  };
  const named = { id, "aria-label": name, "aria-describedby": `${id}-help` };
  const [control, show] = CONTROLS[field.control](field, named, send);
  const help = make("span", { class: "help", id: `${id}-help` }, field.help);
  const element = make("div", { class: "field", title: field.help }, make("label", { for: id }, name), control, help, error);
  if (field.note) element.append(make("span", { class: "note" }, field.note));
  rows.set(field.key, (value) => {
    const typing = element.contains(document.activeElement) && document.activeElement.matches("textarea, [type=text]");
    if (!typing && shown !== JSON.stringify(value)) show(value);
    if (!typing) shown = JSON.stringify(value);
  });
  return element;
}

function fillRows(parent, fields) {
  fill(parent, fields.map(({ value, ...shape }) => shape), () => fields.map(row));
  for (const field of fields) rows.get(field.key)(field.value);
}

export function showForm({ fields, switches }) {
  const titleOf = (field) => TITLES[field.group] ?? field.group;
  const drawn = fields.filter((field) => field.control in CONTROLS);
  const titles = [...new Set([...Object.values(TITLES), ...drawn.map(titleOf)])];
  const card = (title, index) => make("details", { class: "card", ...(index ? {} : { open: "" }) }, make("summary", {}, title), make("div"));
  fill($("settings"), titles, () => titles.map(card));
  titles.forEach((title, index) => {
    const own = drawn.filter((field) => titleOf(field) === title);
    fillRows($("settings").children[index].lastChild, own.sort((a, b) => (a.group === "window") - (b.group === "window")));
  });
  const menus = switches.filter((each) => each.choices.length);
  fillRows($("switches"), menus.map((each) => ({ ...each, control: "menu", slow: true })));
}

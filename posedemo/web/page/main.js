import { ask, changes, save, settledForm } from "./api.js";
import { $, toast, write } from "./dom.js";
import { showForm } from "./form.js";
import * as picture from "./picture.js";
import { showStatus } from "./status.js";
import { showCounts, showZones } from "./zones.js";

const EVERY_MS = 1000;
const STATES = {
  starting: "Starting",
  running: "Live",
  paused: "Paused",
  lost: "Camera lost",
  stalled: "No frames",
  away: "Away",
};
const AWAY = "posedemo is not answering.\nThis page comes back by itself when it does.";
const WITHHELD = "The screen has left the skeleton view.\nThis run gives no camera pixel to the web.";

function showState(state, veil) {
  document.body.dataset.state = state;
  write($("state"), STATES[state]);
  write($("veil"), veil);
  $("veil").hidden = !veil;
  $("steering").inert = $("zone-bar").inert = state === "away";
  if (state === "away") $("save").disabled = true;
  picture.watch(state !== "away" && state !== "starting");
}

function veilFor({ state, withheld, notice }) {
  if (state === "starting") return "Starting…";
  if (state === "lost") return notice || "Waiting for the camera";
  return withheld ? WITHHELD : picture.trouble;
}

function showSettings(form) {
  showForm(form);
  showZones(form.fields.find((field) => field.control === "zones").value);
  $("logout").hidden = !form.login;
  const count = form.unsaved.length;
  write($("unsaved"), count ? `${count} unsaved change${count > 1 ? "s" : ""}` : "");
  $("unsaved").title = form.unsaved.join(", ");
  $("save").disabled = !count;
}

async function refresh() {
  let status, form;
  try {
    status = await ask("/api/status");
    form = status.state === "starting" ? null : await settledForm();
  } catch (error) {
    return showState("away", error.status ? error.message : AWAY);
  }
  showState(status.state, veilFor(status));
  showStatus(status);
  showCounts(status);
  if (form) showSettings(form);
}

$("save").onclick = () =>
  save().then(
    (answer) => toast(answer.message),
    (error) => toast(error.message, true),
  );
let wake = () => {};
changes.addEventListener("settled", () => wake());
document.addEventListener("visibilitychange", () => wake());

for (;;) {
  const rested = new Promise((resolve) => setTimeout((wake = resolve), EVERY_MS));
  if (document.hidden) picture.watch(false);
  else await refresh().catch(reportError);
  await rested;
}

// This module runs the show's own screen, which has the cues, the master and the blackout, and nothing else to hit.

import { askStatus, change, watchChanges } from "./api.js";
import { cueButtons, onSinglePress, pressOnLift } from "./cues.js";
import { $, write } from "./dom.js";
import { poll, showAway, showState } from "./polling.js";
import { slider } from "./slider.js";

const EVERY_MS = 500;
let show = null; // the scenes, the current scene, the master and the blackout, as the program last gave them
let stopped = [];
let failed = null; // the last command, if it was refused or not answered
let startedS = null;
let interrupted = null; // where the show stood before the program restarted, until the show goes on

/** Sends a command, and resolves to whether it was accepted. `what` names it in a message. */
async function command(key, value, what, options) {
  try {
    await change(key, value, options);
  } catch (error) {
    const message = error.status ? error.message : `${what} got no answer. Check the stage, and repeat it if need be.`;
    failed = { key, value, message };
    render();
    return false;
  }
  failed = null;
  if (key === "scene") interrupted = null;
  show[key] = value;
  render();
  return true;
}

// The fade is kept with the tab, since a phone reloads a page that has been in the background.
$("fade").value = history.state?.fade ?? "0";
$("fade").onchange = () => history.replaceState({ fade: $("fade").value }, "");
const chosenFade = () => ({ fadeS: Number($("fade").value) });

const showCues = cueButtons($("back"), $("go"), (scene) => command("scene", scene, "The cue"));
onSinglePress([[$("blackout"), () => command("blackout", !show.blackout, "The blackout", chosenFade())]]);
for (const id of ["back", "go", "blackout"]) pressOnLift($(id));
onSinglePress([[$("resume"), resume]]);

function resume() {
  const { scene, master, blackout } = interrupted;
  return command("scene", scene, "The cue", { together: { master, blackout } });
}

let masterMoves = 0; // While any is unanswered, the fader stays under the finger.
const [fader, showFader] = slider({ min: 0, max: 1, step: 0.01, "aria-label": "Master" }, async (level) => {
  showLevel(level);
  masterMoves++;
  await command("master", level, "The master", chosenFade());
  masterMoves--;
  render();
});
$("master").prepend(fader);

function showLevel(level) {
  showFader(level);
  write($("level"), `${Math.round(100 * level)}%`);
}

function render() {
  const { scenes, scene, master, blackout } = show;
  const names = scenes.map(({ name }) => name);
  const index = names.indexOf(scene);
  const next = scenes[index + 1];
  showCues(names, scene);
  write($("now"), scene ?? "No scene");
  write($("position"), index < 0 ? "" : `${index + 1} of ${scenes.length}`);
  write($("next"), next?.name ?? (scenes.length ? "End of the show" : "No [scenes] in a config file"));
  write($("next-fade"), next?.fade_s ? `${next.fade_s} s fade` : "");
  $("now").classList.toggle("absent", index < 0);
  $("next").classList.toggle("absent", !next);
  if (!masterMoves) showLevel(master);
  $("blackout").setAttribute("aria-pressed", blackout);
  if (failed && show[failed.key] === failed.value) failed = null; // It did arrive, and only its answer was lost.
  write($("trouble"), [failed?.message, ...stopped].filter(Boolean).join("\n"));
  $("restarted").hidden = !interrupted;
  write($("interrupted"), interrupted?.scene ?? "");
  document.querySelector("main").inert = false;
}

/** Remembers where a restart has interrupted the show. It forgets that once anybody has cued a scene. */
function noteRestart({ started_s: nowStartedS, show: fresh }) {
  if (show && startedS !== nowStartedS) {
    const last = interrupted ?? show;
    const canResume = last.scene !== fresh.scene && fresh.scenes.some(({ name }) => name === last.scene);
    interrupted = canResume ? last : null;
    failed = null; // Repeating that cue would now start another scene.
  } else if (show?.scene !== fresh.scene) interrupted = null;
  startedS = nowStartedS;
}

async function refresh() {
  const undisturbed = watchChanges();
  let status;
  try {
    status = await askStatus();
  } catch (error) {
    return showAway(error);
  }
  showState(status);
  $("recording").hidden = !status.recording;
  stopped = Object.keys(status.stopped).map((output) => `${output} has stopped.`);
  if (undisturbed()) {
    noteRestart(status);
    show = status.show;
  }
  render();
}

poll(refresh, EVERY_MS);

const PATIENCE_MS = 4000;

export const changes = new EventTarget();
let queue = Promise.resolve();
let begun = 0;
let pending = 0;

/** Throws the program's own refusal, which has a status, or the browser's error. */
export async function ask(path, options = { signal: AbortSignal.timeout(PATIENCE_MS) }) {
  const response = await fetch(path, options);
  if (response.status === 401) location.reload();
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** One after another, so that the last change wins and Save follows what came before it. */
function send(path, options) {
  begun++;
  pending++;
  const sent = queue.then(() => ask(path, options));
  queue = sent.catch(() => {}).then(() => {
    pending--;
    changes.dispatchEvent(new Event("settled"));
  });
  return sent.catch((error) => {
    throw error.status ? error : new Error("posedemo did not answer.");
  });
}

export const change = (values) => send("/api/settings", { method: "PATCH", body: JSON.stringify(values) });
export const save = () => send("/api/save", { method: "POST" });

/** Null where a change was under way, since the answer may be from before it. */
export async function settledForm() {
  const before = pending ? null : begun;
  const form = await ask("/api/form");
  return before === begun ? form : null;
}

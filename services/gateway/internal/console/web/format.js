// Words for numbers, times and states, and the console's addresses.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en");

/** @param {Count} [n] */
export const count = (n = 0) => (Number(n) < 10000 ? whole : compact).format(Number(n));
/** @param {Count} [n] */
export const fullCount = (n = 0) => whole.format(Number(n));
/** @type {(n: Count, noun: string) => string} */
export const plural = (n, noun) => `${fullCount(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
/** @type {(part: number, total: number) => string} */
export const percent = (part, total) => (total ? `${Math.round((100 * part) / total)}%` : "–");
export const dollars = (usd = 0) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;

/** @param {Count} size */
export function bytes(size) {
  const n = Number(size);
  if (n < 1000) return plural(n, "byte");
  return n < 1e6 ? `${Math.round(n / 1000)} kB` : `${(n / 1e6).toFixed(1)} MB`;
}

/**
 * What a token limit counts: everything but cache reads.
 * @param {Usage} [usage]
 */
export const tokens = (usage) => Number(usage?.input_tokens ?? 0) + Number(usage?.output_tokens ?? 0) + Number(usage?.cache_write_tokens ?? 0);

/** @param {Usage} [usage] */
export function cost(usage) {
  const label = Number(usage?.estimated_requests) > 0 ? " (estimated)" : "";
  if (!usage?.unpriced) return dollars(usage?.cost_usd) + label;
  return (usage.cost_usd ? `over ${dollars(usage.cost_usd)}` : "unpriced") + label;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms > 0 && ms < 10 ? ms.toFixed(1) : Math.round(Math.max(0, ms))} ms`;
  if (ms < 60e3) return `${(ms / 1000).toFixed(1)} s`;
  const [minutes, seconds] = [Math.floor(ms / 60e3), Math.floor(ms / 1000) % 60];
  return minutes < 60 ? `${minutes} min ${seconds} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60e3);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString();
}

/**
 * The last word of an enum's name: TASK_STATE_RUNNING is "running".
 * @param {string} name
 */
export const enumWord = (name) => name.slice(name.lastIndexOf("_") + 1).toLowerCase();
/** @param {Task} task */
export const stateOf = (task) => enumWord(task.state);
/** @param {Task} task */
export const ended = (task) => ["succeeded", "failed", "cancelled"].includes(stateOf(task));
/** @param {Task} task */
export const atRest = (task) => ended(task) || stateOf(task) === "paused";

/**
 * @param {Task} task
 * @param {string} [now] the server's time, for a task that has not ended
 */
export const elapsed = (task, now) => Date.parse((ended(task) ? task.end_time : now) ?? task.create_time) - Date.parse(task.create_time);

/** @param {string} text */
export const firstLine = (text) => text.trim().split(/\r?\n/, 1)[0].slice(0, 300);
/** The start of a model's words, for a row that has no room for Markdown. */
export const unmarked = (text = "") => text.replace(/\*\*|`+|^#+ /gm, "");
/** @param {string} text */
export const lines = (text) => text.split(/\r?\n/).map((line) => line.trim()).filter(Boolean);
/** @param {string} [url] */
export const isWebAddress = (url = "") => /^https?:\/\//i.test(url);

/** @type {(id: string, ...rest: (string | number)[]) => string} */
export const taskLink = (id, ...rest) => `#/tasks/${[id, ...rest].map(encodeURIComponent).join("/")}`;
/** @type {(id: string, step: StepName) => string} */
export const stepLink = (id, step) => taskLink(id, "steps", step.session, step.step);

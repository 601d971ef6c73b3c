// Words for numbers, times and states.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const count = (n) => (Number(n ?? 0) < 10000 ? Number(n ?? 0).toLocaleString("en") : compact.format(Number(n)));
export const plural = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
export const percent = (part, whole) => (whole ? `${Math.round((100 * part) / whole)}%` : "–");
export const dollars = (usd = 0) => `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;

/** What a token limit counts: everything but cache reads. */
export const tokens = (usage) => ["input_tokens", "output_tokens", "cache_write_tokens"].reduce((sum, kind) => sum + Number(usage?.[kind] ?? 0), 0);

export function cost(usage) {
  const label = Number(usage?.estimated_requests) > 0 ? " (estimated)" : "";
  if (!usage?.unpriced) return dollars(usage?.cost_usd) + label;
  return (usage.cost_usd ? `over ${dollars(usage.cost_usd)}` : "unpriced") + label;
}

export function duration(ms) {
  if (ms < 1000) return `${ms > 0 && ms < 10 ? ms.toFixed(1) : Math.round(Math.max(0, ms))} ms`;
  if (ms < 60e3) return `${(ms / 1000).toFixed(1)} s`;
  const [minutes, seconds] = [Math.floor(ms / 60e3), Math.floor(ms / 1000) % 60];
  return minutes < 60 ? `${minutes} min ${seconds} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
export const nanos = (ns = 0) => duration(ns / 1e6);

export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60e3);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : new Date(time).toLocaleDateString();
}

export const stateOf = (task) => task.state.replace("TASK_STATE_", "").toLowerCase();
export const ended = (task) => ["succeeded", "failed", "cancelled"].includes(stateOf(task));
export const elapsed = (task) => (ended(task) ? Date.parse(task.end_time) : Date.now()) - Date.parse(task.create_time);
export const firstLine = (text) => text.trim().split(/\r?\n/, 1)[0].slice(0, 300);
export const lines = (text) => text.split(/\r?\n/).map((line) => line.trim()).filter(Boolean);

export const taskLink = (id, ...rest) => `#/tasks/${[id, ...rest].map(encodeURIComponent).join("/")}`;
export const stepLink = (id, step) => taskLink(id, "steps", step.session, step.step);

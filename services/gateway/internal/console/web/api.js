// Calls the gateway. The session's secret is kept for the life of the tab, and goes only in a header.

export const session = {
  get token() { return sessionStorage.getItem("token"); },
  set token(token) { token ? sessionStorage.setItem("token", token) : sessionStorage.removeItem("token"); },
  /** The reply of /v1/server, once signed in. */
  server: null,
};

const roles = ["viewer", "submitter", "approver", "admin"];
// A worker sees what a viewer does.
export const may = (role) => Math.max(0, roles.indexOf(session.server.token.role)) >= roles.indexOf(role);

async function request(path, { token = session.token, headers, ...options }) {
  const response = await fetch(path, { ...options, credentials: "omit", headers: { Authorization: `Bearer ${token}`, ...headers } });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({ message: `The server answered ${response.status}.` }));
  if (response.status === 401 && token === session.token) dispatchEvent(new CustomEvent("refused", { detail: message }));
  throw Object.assign(new Error(message), { status: response.status });
}

export async function get(path, query = {}, options = {}) {
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, values]) => [values].flat().filter(Boolean).map((value) => [name, value])));
  return (await request(`${path}?${search}`, options)).json();
}

export const post = async (path, body = {}, options = {}) => (await request(path, { method: "POST", body: JSON.stringify(body), ...options })).json();

export const remove = (path) => request(path, { method: "DELETE" });

export const taskPath = (id) => `v1/tasks/${encodeURIComponent(id)}`;
export const viewPath = (id, view) => `console/api/tasks/${encodeURIComponent(id)}/${view}`;

/** An id that makes sending the same form twice harmless. */
export const requestId = () => Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/**
 * Runs `load` now, then every so often and whenever the returned function is called, until the signal aborts.
 * It rests for longer than a load takes, so that watching a long task does not tie the gateway up.
 */
export function keepFresh(signal, every, load, onError) {
  let wake = () => {};
  let stale;
  (async () => {
    while (!signal.aborted) {
      const began = performance.now();
      stale = false;
      await load().then(() => onError(null), (error) => signal.aborted || onError(error));
      await sleep(Math.max(100, 2 * (performance.now() - began)));
      do {
        if (!stale) await new Promise((resolve) => { wake = resolve; setTimeout(resolve, every); });
        else if (document.hidden) await sleep(500);
      } while (document.hidden && !signal.aborted);
    }
  })();
  return () => { stale = true; wake(); };
}

/**
 * Follows a task's stream until it closes; EventSource cannot send a header. A hidden tab lets go of it, since a
 * browser opens only six connections to a server.
 */
export async function watch(id, afterSeq, left, onItem) {
  if (document.hidden) return;
  const hidden = new AbortController();
  document.addEventListener("visibilitychange", () => hidden.abort(), { once: true, signal: left });
  const signal = AbortSignal.any([left, hidden.signal]);
  const response = await request(`${taskPath(id)}/events?previews=true&after_seq=${afterSeq}`, { signal, headers: { Accept: "text/event-stream" } });
  if (response.status === 204) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const frames = (rest + part.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) onItem(frame.startsWith("event: preview") ? JSON.parse(frame.slice(frame.indexOf("{"))) : null);
  }
}

// Calls the gateway. The session's secret is kept for the life of the tab, and goes only in a header.

export const session = {
  get token() {
    return sessionStorage.getItem("token");
  },
  /** The reply of /v1/server, once signed in. */
  server: /** @type {Server} */ (/** @type {unknown} */ (null)),
};

const roles = ["viewer", "submitter", "approver", "admin"];

/**
 * A worker may do what a viewer does.
 * @param {string} role
 */
export const may = (role) => Math.max(0, roles.indexOf(session.server.token.role)) >= roles.indexOf(role);

// A connection can die without a word, so a request that has had no answer for this long is given up.
const patience = 60e3;

/** @typedef {RequestInit & {token?: string | null}} Options */
/** @typedef {Record<string, string | number | boolean | undefined | string[]>} Query */

/**
 * @param {string} path
 * @param {Options} options
 */
async function request(path, { token = session.token, headers, signal, ...options }) {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(), patience);
  const response = await fetch(path, {
    ...options, credentials: "omit", headers: { Authorization: `Bearer ${token}`, ...headers },
    signal: AbortSignal.any(signal ? [signal, silence.signal] : [silence.signal]),
  }).catch(() => {
    throw new Error(options.method ? "The server did not answer, so it may or may not have taken this." : "The server cannot be reached.");
  }).finally(() => clearTimeout(timer));
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  if (response.status === 401 && token === session.token) dispatchEvent(new Event("refused"));
  throw Object.assign(new Error(message ?? `The server answered ${response.status}.`), { status: response.status });
}

/**
 * @param {string} path
 * @param {Query} query
 */
function address(path, query) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, String(value)]));
  return `${path}?${new URLSearchParams(pairs)}`;
}

/**
 * @param {string} path
 * @param {Query} [query]
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export const get = async (path, query = {}, options = {}) => (await request(address(path, query), options)).json();

/**
 * @param {string} path
 * @param {object} [body]
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export const post = async (path, body = {}, options = {}) => (await request(path, { method: "POST", body: JSON.stringify(body), ...options })).json();

/**
 * Posts with a request id. After a lost reply the same body gets the same id, so it cannot take effect twice, and an
 * edited one gets a new id, so it is not refused as a repeat.
 * @param {string} path
 * @param {object} body
 */
export async function postOnce(path, body) {
  const [key, text] = [`request ${path}`, JSON.stringify(body)];
  const earlier = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  const id = earlier.text === text ? earlier.id : Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");
  sessionStorage.setItem(key, JSON.stringify({ id, text }));
  const reply = await post(path, { ...body, request_id: id }).catch((/** @type {ApiError} */ error) => {
    if (!error.status || error.status >= 500) error.message += " Sending it again unchanged is safe. If you edit it first, it counts as a new request.";
    throw error;
  });
  sessionStorage.removeItem(key);
  return reply;
}

/** @param {string} path */
export const remove = (path) => request(path, { method: "DELETE" });

/** @param {string} id */
export const taskPath = (id) => `v1/tasks/${encodeURIComponent(id)}`;

/**
 * @param {string} id
 * @param {string} view
 */
export const viewPath = (id, view) => `console/api/tasks/${encodeURIComponent(id)}/${view}`;

/**
 * A task's patch, as `git apply` takes it.
 * @param {string} id
 * @param {Query} query
 */
export const getPatch = async (id, query) => (await request(address(`${taskPath(id)}/diff`, query), { headers: { Accept: "text/x-diff" } })).blob();

/** @param {number} ms */
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

/**
 * Follows a task's event stream until it closes. EventSource cannot send a header.
 * @param {string} id
 * @param {number} afterSeq
 * @param {AbortSignal} signal
 * @param {{onEvent: () => void, onPreview: (preview: Preview) => void}} listeners
 */
export async function watch(id, afterSeq, signal, { onEvent, onPreview }) {
  const path = address(`${taskPath(id)}/events`, { previews: true, after_seq: afterSeq });
  const response = await request(path, { signal, headers: { Accept: "text/event-stream" } });
  if (response.status === 204 || !response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const frames = (unfinished + part.value).split("\n\n");
    unfinished = frames.pop() ?? "";
    for (const frame of frames) {
      if (frame.startsWith("event: preview")) onPreview(JSON.parse(frame.slice(frame.indexOf("{"))));
      else if (frame.startsWith("id:")) onEvent();
    }
  }
}

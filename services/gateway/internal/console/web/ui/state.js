// State that outlives a redraw: shared values, drafts, and what is loaded from the server.

import { sleep } from "../api.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../lib/hooks.js";

/**
 * A value that any component can follow.
 * @template T
 */
export class Store {
  /** @type {Set<(value: T) => void>} */
  #listeners = new Set();

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    this.value = value;
    for (const listener of this.#listeners) listener(value);
  }

  /** @param {(value: T) => void} listener */
  subscribe(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

/**
 * @template T
 * @param {Store<T>} store
 */
export function useStore(store) {
  const [, redraw] = useState({});
  useLayoutEffect(() => store.subscribe(() => redraw({})), [store]);
  return store.value;
}

/** @type {Map<string, Store<any>>} */
const drafts = new Map();

/**
 * Something that a person has typed and not sent. The tab keeps it through other pages and reloads, until they sign out.
 * @template T
 * @param {string} name
 * @param {T} blank
 * @returns {Store<T>}
 */
export function draft(name, blank) {
  const key = `draft ${name}`;
  let store = drafts.get(key);
  if (!store) {
    store = new Store(JSON.parse(sessionStorage.getItem(key) ?? "null") ?? blank);
    store.subscribe((value) => sessionStorage.setItem(key, JSON.stringify(value)));
    drafts.set(key, store);
  }
  return store;
}

// A refresh that takes longer than this makes what is on the page suspect.
const lateAfter = 5000;
const retryAfter = 3000;
// Loads are at least this far apart, so that a busy task does not tie the gateway up.
const rest = 150;

/**
 * @template T
 * @typedef {object} Loaded
 * @property {T} [value] the last that arrived
 * @property {ApiError} [error] why the last load failed
 * @property {number} [staleSince] when the server last answered, if it has since stopped
 * @property {() => void} refresh
 */

/**
 * Loads a value and keeps it fresh, one load at a time. A hidden tab stops refreshing.
 * @template T
 * @param {string} key names what is loaded: a new key starts again from nothing
 * @param {(signal: AbortSignal, last: T | undefined) => Promise<T>} load
 * @param {{version?: unknown, every?: number}} [options] it loads again when `version` changes, and `every` so many milliseconds
 * @returns {Loaded<T>}
 */
export function useLoad(key, load, { version, every } = {}) {
  const [state, setState] = useState(/** @type {Omit<Loaded<T>, "refresh"> & {key: string}} */ ({ key }));
  const current = useRef({ load, every, version, refresh() {} }).current;
  Object.assign(current, { load, every });

  useLayoutEffect(() => {
    const left = new AbortController();
    const { signal } = left;
    let wanted = false;
    let wake = () => {};
    current.refresh = () => {
      wanted = true;
      wake();
    };
    current.version = version;
    document.addEventListener("visibilitychange", () => wake(), { signal });
    (async () => {
      /** @type {T | undefined} */
      let value;
      let answered = Date.now();
      while (!signal.aborted) {
        wanted = false;
        let pause = current.every;
        const late = setTimeout(() => signal.aborted || setState({ key, value, staleSince: answered }), lateAfter);
        try {
          value = await current.load(signal, value);
          answered = Date.now();
          if (!signal.aborted) setState({ key, value });
        } catch (caught) {
          const error = /** @type {ApiError} */ (caught);
          const passing = !error.status || error.status >= 500 || error.status === 429;
          if (passing) pause = retryAfter;
          if (!signal.aborted) setState({ key, value, error, staleSince: passing ? answered : undefined });
        }
        clearTimeout(late);
        await sleep(rest);
        const timer = pause && setTimeout(() => signal.aborted || current.refresh(), pause);
        while ((!wanted || document.hidden) && !signal.aborted) await new Promise((resolve) => { wake = () => resolve(null); });
        clearTimeout(timer);
      }
    })();
    return () => {
      left.abort();
      wake();
    };
  }, [key]);

  useEffect(() => {
    if (version !== current.version) current.refresh();
    current.version = version;
  }, [version]);
  return { ...(state.key === key && state), refresh: () => current.refresh() };
}

/**
 * Says whether an element is on the screen or close to it.
 * @param {{current: Element | null}} ref
 */
export function useNear(ref) {
  const [near, setNear] = useState(false);
  useLayoutEffect(() => {
    const observer = new IntersectionObserver((entries) => setNear(Boolean(entries.at(-1)?.isIntersecting)), { rootMargin: "600px" });
    if (ref.current) observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return near;
}

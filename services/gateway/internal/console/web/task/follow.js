// Keeps a task's page up to date. The event stream says when something has happened, and the server then sends only
// the steps that changed. A slow poll finds what the stream misses, and shows that the server still answers.

import { get, viewPath, watch } from "../api.js";
import { ended } from "../format.js";
import { useMemo } from "../lib/hooks.js";
import { Store, useLoad } from "../ui/state.js";

/**
 * What a session is writing or its command is printing, which the journal does not have yet.
 * @typedef {StepName & {words: string, output: string}} Live
 */

/**
 * What each part of a task's page is given.
 * @typedef {Progress & {live: Store<Live[]>, stale: boolean, refresh: () => void}} Followed
 */

const keptWords = 20_000;

/**
 * @param {Store<Live[]>} live each session's newest, ending with the newest of all
 * @param {Preview} preview
 */
function addPreview(live, { session, step, reasoning, text, output }) {
  const earlier = live.value.find((one) => one.session === session && one.step === step)?.words ?? "";
  live.set([...live.value.filter((one) => one.session !== session), { session, step, words: (earlier + reasoning + text).slice(-keptWords), output }]);
}

/**
 * @param {Progress | undefined} last
 * @param {any} reply
 * @returns {Progress}
 */
function merge(last, reply) {
  const steps = reply.steps ? [...(last?.steps ?? [])] : (last?.steps ?? []);
  for (const step of reply.steps ?? []) steps[step.index] = step;
  // Go writes an empty list as null.
  for (const name of Object.keys(reply)) reply[name] ??= [];
  return { ...reply, steps };
}

/** @param {string} id */
export function useTask(id) {
  const live = useMemo(() => new Store(/** @type {Live[]} */ ([])), [id]);
  const stream = useMemo(() => ({ open: false }), [id]);

  /**
   * A hidden tab lets go of its stream, since a browser opens only six connections to a server.
   * @param {number} seq
   * @param {AbortSignal} left
   */
  async function listen(seq, left) {
    const closed = new AbortController();
    const signal = AbortSignal.any([left, closed.signal]);
    document.addEventListener("visibilitychange", () => closed.abort(), { signal });
    stream.open = true;
    await watch(id, seq, signal, { onEvent: loaded.refresh, onPreview: (preview) => addPreview(live, preview) }).catch(() => {});
    closed.abort();
    stream.open = false;
  }

  /** @type {import("../ui/state.js").Loaded<Progress>} */
  const loaded = useLoad(id, async (signal, last) => {
    const progress = merge(last, await get(viewPath(id, "progress"), { after: last?.seq }, { signal }));
    if (!ended(progress.task) && !stream.open && !document.hidden) listen(progress.seq, signal);
    return progress;
  }, { every: 3000 });

  /** @type {Followed | undefined} */
  const followed = loaded.value && { ...loaded.value, live, stale: Boolean(loaded.staleSince), refresh: loaded.refresh };
  return { loaded, followed };
}

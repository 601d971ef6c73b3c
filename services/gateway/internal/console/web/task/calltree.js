// Who delegated what, and the calls that each agent made.

import { atRest, cost, duration, firstLine, plural, stepLink, taskLink, unmarked } from "../format.js";
import { useState } from "../lib/hooks.js";
import { h } from "../ui/dom.js";
import { agentColour, badge, empty, LongList, speaker, toneOf } from "../ui/parts.js";

/** @typedef {{key: string, depth: number, session: SessionRow, steps?: number, step?: StepRow, call?: CallRow, last?: boolean}} Row */

/**
 * @param {Progress} progress
 * @param {string[]} folded
 */
function rowsOf({ sessions, steps }, folded) {
  const bySession = Map.groupBy(steps, (step) => step.session);
  /** @type {(parent: string, depth: number) => Row[]} */
  const under = (parent, depth) => sessions.filter((session) => session.parent === parent).flatMap((session) => {
    const own = bySession.get(session.name) ?? [];
    /** @type {Row[]} */
    const branch = [{ key: session.name, depth, session, steps: own.length }];
    if (folded.includes(session.name)) return branch;
    const calls = own.flatMap((step) => (step.calls ?? [undefined]).map((call, i, all) => (
      { key: `${step.index} ${i}`, depth, session, step, call, last: i === all.length - 1 })));
    return branch.concat(calls, under(session.name, depth + 1));
  });
  return under("", 0);
}

/** @param {{followed: import("./follow.js").Followed}} props */
export function CallTreeTab({ followed }) {
  const { task } = followed;
  const [folded, setFolded] = useState(/** @type {string[]} */ ([]));
  /** @param {Row} row */
  function draw({ key, depth, session, steps, step, call, last }) {
    const { name } = session;
    const style = { "--depth": depth, "--agent": agentColour(name) };
    if (!step) {
      const open = !folded.includes(name);
      const toggle = () => setFolded(open ? [...folded, name] : folded.filter((other) => other !== name));
      return h(".branch", { key, style },
        h("button.quiet", { tabIndex: -1, "aria-expanded": open, "aria-label": `Fold ${name}`, onClick: toggle }, open ? "▾" : "▸"),
        h("a", { tabIndex: -1, href: taskLink(task.id, "steps", name) }, speaker(name)), h("span.clip", firstLine(session.spec)),
        h("small.wide-only", `${plural(steps ?? 0, "step")} · ${cost(session.usage)}`), badge(session.outcome || (atRest(task) ? "stopped" : "working")));
    }
    return h("a.leaf", { key, tabIndex: -1, href: stepLink(task.id, step), style }, h("small.ordinal", step.step),
      call ? [h(`code.${toneOf(call.outcome)}`, call.tool), h("code.clip", call.subject), call.outcome !== "ok" && badge(call.outcome)] : h("span.clip.dim", unmarked(step.words) || step.intent),
      last && step.setback && h("span", { title: step.setback }, badge("not accepted", "bad")),
      call && call.ms > 0 && h("small.wide-only", duration(call.ms)));
  }
  const rows = rowsOf(followed, folded);
  return h("section.card", rows.length ? h(LongList, { label: "Calls", items: rows, rowHeight: 32, row: draw }) : empty("No agent has begun."));
}

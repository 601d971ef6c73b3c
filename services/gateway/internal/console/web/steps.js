// The two tabs that list a task's steps: in order, with one in full, and as a tree of calls.

import { get, viewPath } from "./api.js";
import { fill, h, longList, redrawer } from "./dom.js";
import { cost, firstLine, nanos, plural, stepLink, taskLink } from "./format.js";
import { agentColour, badge, empty, speaker, toneOf } from "./parts.js";
import { stepDetail } from "./step.js";

const same = (a, b) => a?.session === b?.session && a?.step === b?.step;

export function stepsTab(element, id, signal) {
  let outline, shown;
  let wanted = {};
  const list = longList(54, (step) => h("a.step-row", { href: stepLink(id, step), "aria-current": same(step, shown) && "true", style: { "--agent": agentColour(step.session) } },
    h("span.ordinal", step.step),
    h(".clip", h("code.clip", step.intent), h("small.clip", h("span.name", step.session), step.words && ` ${step.words}`)),
    step.troubled && step.calls?.at(-1).outcome !== "no result" && h("span.flag", { title: "An error, a refusal or a recovery" }, "!"),
    h("small", nanos(step.duration_ns))));
  const search = h("input", { type: "search", placeholder: "Filter steps", "aria-label": "Filter steps", oninput: drawList });
  const onlyTrouble = h("input", { type: "checkbox", onchange: drawList });
  const detail = h("section.card.detail");
  const drawDetail = redrawer(detail, ({ step, session }) => (step ? stepDetail(id, step, session) : empty("No step has begun.")));
  fill(element, h("section.card.flush.index", h(".actions", search, h("label.check", onlyTrouble, "Trouble")), list.element), detail);

  function drawList() {
    const text = search.value.toLowerCase();
    const steps = (outline?.steps ?? []).filter((step) => (step.troubled || !onlyTrouble.checked) && (!text || `${step.session} ${step.intent} ${step.words ?? ""}`.toLowerCase().includes(text)));
    list.show(steps);
    return steps;
  }

  function show(step) {
    const moved = !same(step, shown);
    shown = step;
    const index = drawList().findIndex((other) => same(other, step));
    if (moved && index >= 0) list.reveal(index);
    const { model, lock_files } = outline.sessions?.find((session) => session.name === step?.session) ?? {};
    drawDetail({ step, session: { model, lock_files } });
  }

  async function showWanted() {
    const asked = wanted;
    const line = outline.steps.findLast((step) => !asked.session || (step.session === asked.session && (!asked.step || step.step === asked.step)));
    const step = same(line, outline.step) || !line ? outline.step : await get(viewPath(id, `steps/${line.step}`), { session: line.session }, { signal });
    if (asked === wanted) show(step);
  }

  return {
    async load() {
      outline = await get(viewPath(id, "outline"), wanted, { signal });
      await showWanted();
    },
    go(session, step) {
      wanted = { session, step: Number(step) };
      if (outline) showWanted().catch((error) => { drawDetail({}); fill(detail, empty(error.message)); });
    },
  };
}

export function treeTab(element, id, signal) {
  const folded = new Set();
  let outline;
  const list = longList(32, ({ depth, session, steps, step, call }) => {
    const style = { "--depth": depth, "--agent": agentColour(session.name) };
    if (!step) {
      return h(".branch", { style },
        h("button.quiet", { "aria-expanded": String(!folded.has(session.name)), "aria-label": `Fold ${session.name}`, onclick: () => toggle(session.name) }, folded.has(session.name) ? "▸" : "▾"),
        h("a", { href: taskLink(id, "steps", session.name) }, speaker(session.name)), h("span.clip", firstLine(session.spec)),
        h("small", `${plural(steps, "step")} · ${cost(session.usage)}`), badge(session.outcome ?? "working"));
    }
    return h("a.leaf", { href: stepLink(id, step), style }, h("small.ordinal", step.step),
      call ? [h(`code.${toneOf(call.outcome)}`, call.tool), h("code.clip", call.subject), call.outcome !== "ok" && badge(call.outcome), h("small", call.duration_ns > 0 && nanos(call.duration_ns))]
        : h("span.clip.dim", step.words || step.intent));
  });
  function toggle(name) {
    if (!folded.delete(name)) folded.add(name);
    draw();
  }
  function draw() {
    const bySession = Map.groupBy(outline.steps, (step) => step.session);
    const rows = (parent, depth) => (outline.sessions ?? []).filter((session) => session.parent === parent).flatMap((session) => {
      const steps = bySession.get(session.name) ?? [];
      const calls = steps.flatMap((step) => (step.calls ?? [null]).map((call) => ({ depth, session, step, call })));
      return [{ depth, session, steps: steps.length }].concat(folded.has(session.name) ? [] : calls.concat(rows(session.name, depth + 1)));
    });
    list.show(rows(undefined, 0));
  }
  fill(element, h("section.card", list.element));
  return { async load() { outline = await get(viewPath(id, "outline"), {}, { signal }); draw(); } };
}

// The pipeline as a graph: each handoff comes after those that it waits for, and after the one that delegated it.

import { h, svg } from "./dom.js";
import { ended, stateOf, taskLink } from "./format.js";
import { agentColour, badge, empty, speaker, toneOf } from "./parts.js";

const [width, height, gapX, gapY] = [264, 64, 56, 10];

function layOut(handoffs) {
  const byId = new Map(handoffs.map((handoff) => [handoff.id, handoff]));
  const children = Map.groupBy(handoffs, (handoff) => handoff.parent);
  // A handoff is over only when the last of those that it delegated are.
  function ends(id) {
    const own = children.get(id) ?? [];
    return own.length ? own.filter((child) => !own.some((other) => other.after.includes(child.id))).flatMap((child) => ends(child.id)) : [id];
  }
  const nodes = new Map();
  const columns = [];
  function place(id) {
    if (!nodes.has(id)) {
      const handoff = byId.get(id);
      const after = handoff.after.filter((other) => byId.has(other));
      const from = (after.length ? after.flatMap(ends) : [handoff.parent].filter((other) => byId.has(other))).map(place);
      const column = Math.max(-1, ...from.map((node) => node.column)) + 1;
      nodes.set(id, { handoff, from, column, row: (columns[column] = (columns[column] ?? 0) + 1) - 1 });
    }
    return nodes.get(id);
  }
  handoffs.forEach((handoff) => place(handoff.id));
  const rows = Math.max(...columns);
  for (const node of nodes.values()) {
    node.x = node.column * (width + gapX);
    node.y = (node.row + (rows - columns[node.column]) / 2) * (height + gapY);
  }
  return { nodes: [...nodes.values()], width: columns.length * (width + gapX) - gapX, height: rows * (height + gapY) - gapY };
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + width, from.y + height / 2, to.x - 2, to.y + height / 2];
  return svg(`path.${toneOf(to.handoff.phase)}`, { d: `M${x1} ${y1}C${x1 + gapX / 2} ${y1} ${x2 - gapX / 2} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4` });
}

/** The task's handoffs. One keeps its phase while it waits or its task is at rest, so that is said instead. */
export function handoffsOf(task) {
  const resting = ended(task) || stateOf(task) === "paused";
  return task.handoffs.map((handoff) => {
    if (toneOf(handoff.phase) !== "busy") return handoff;
    const waits = task.waits.some((wait) => wait.session === handoff.session);
    return { ...handoff, phase: resting ? "stopped" : waits ? "waiting" : handoff.phase };
  });
}

export function graph(id, handoffs) {
  if (!handoffs.length) return empty("The pipeline has not started.");
  const layout = layOut(handoffs);
  return h(".graph", { style: { width: `${layout.width}px`, height: `${layout.height}px` } },
    svg("svg", { width: layout.width, height: layout.height }, layout.nodes.map((node) => node.from.map((from) => edge(from, node)))),
    layout.nodes.map(({ handoff, x, y }) => h("a.node", {
      href: handoff.session ? taskLink(id, "steps", handoff.session) : undefined, title: handoff.summary || handoff.title,
      style: { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`, "--agent": agentColour(handoff.agent) },
    }, h(".line", speaker(handoff.session || handoff.agent), handoff.round > 0 && h("small", `rework ${handoff.round}`), badge(handoff.phase)),
    h("small.clip", handoff.title || handoff.summary || "The task's goal"))));
}

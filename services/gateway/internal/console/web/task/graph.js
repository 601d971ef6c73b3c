// The pipeline as a graph: each handoff comes after those that it waits for, and after the one that delegated it.

import { atRest, taskLink, unmarked } from "../format.js";
import { useLayoutEffect, useRef } from "../lib/hooks.js";
import { h } from "../ui/dom.js";
import { agentColour, badge, empty, speaker, toneOf } from "../ui/parts.js";

const [width, height, gapX, gapY] = [264, 60, 56, 10];

/** @typedef {{handoff: Handoff, from: GraphNode[], column: number, row: number, x: number, y: number}} GraphNode */

/** @param {Handoff[]} handoffs */
function layOut(handoffs) {
  const byId = new Map(handoffs.map((handoff) => [handoff.id, handoff]));
  const children = Map.groupBy(handoffs, (handoff) => handoff.parent);
  /**
   * A handoff is over only when the last of those that it delegated are.
   * @param {Handoff} handoff
   * @returns {Handoff[]}
   */
  function ends(handoff) {
    const own = children.get(handoff.id) ?? [];
    return own.length ? own.filter((child) => !own.some((other) => other.after.includes(child.id))).flatMap(ends) : [handoff];
  }
  const known = (/** @type {string[]} */ ids) => ids.flatMap((id) => byId.get(id) ?? []);
  /** @type {Map<Handoff, GraphNode>} */
  const nodes = new Map();
  /** @type {number[]} */
  const columns = [];
  /**
   * @param {Handoff} handoff
   * @returns {GraphNode}
   */
  function place(handoff) {
    let node = nodes.get(handoff);
    if (!node) {
      const after = known(handoff.after);
      const from = (after.length ? after.flatMap(ends) : known([handoff.parent])).map(place);
      const column = Math.max(-1, ...from.map((other) => other.column)) + 1;
      node = { handoff, from, column, row: columns[column] ?? 0, x: column * (width + gapX), y: 0 };
      columns[column] = node.row + 1;
      nodes.set(handoff, node);
    }
    return node;
  }
  handoffs.forEach(place);
  const rows = Math.max(...columns);
  for (const node of nodes.values()) node.y = (node.row + (rows - columns[node.column]) / 2) * (height + gapY);
  return { nodes: [...nodes.values()], width: columns.length * (width + gapX) - gapX, height: rows * (height + gapY) - gapY };
}

/** @type {(from: GraphNode, to: GraphNode) => Child} */
function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + width, from.y + height / 2, to.x - 2, to.y + height / 2];
  return h(`path.${toneOf(to.handoff.phase)}`, { d: `M${x1} ${y1}C${x1 + gapX / 2} ${y1} ${x2 - gapX / 2} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4` });
}

/**
 * A handoff keeps its phase while it waits or its task is at rest, so that is said instead.
 * @param {Task} task
 * @param {Handoff} handoff
 */
function phaseOf(task, { phase, session }) {
  if (toneOf(phase) !== "busy") return phase;
  if (atRest(task)) return "stopped";
  return task.waits.some((wait) => wait.session === session) ? "waiting" : phase;
}

/** @param {{task: Task}} props */
export function Graph({ task }) {
  const box = useRef(/** @type {HTMLElement | null} */ (null));
  const working = task.handoffs.find(({ phase }) => phase === "working") ?? task.handoffs.find(({ phase }) => phase === "verifying");
  // Where the graph is wider than its box, it follows the agent at work.
  useLayoutEffect(() => {
    const node = box.current?.querySelector(".node.current")?.getBoundingClientRect();
    const frame = box.current?.getBoundingClientRect();
    if (node && frame) box.current?.scrollBy(node.x + node.width / 2 - frame.x - frame.width / 2, node.y + node.height / 2 - frame.y - frame.height / 2);
  }, [working?.id, task.handoffs.length]);
  if (!task.handoffs.length) return empty("The pipeline has not started.");

  const layout = layOut(task.handoffs.map((handoff) => ({ ...handoff, phase: phaseOf(task, handoff) })));
  return h(".flow", { ref: box, tabIndex: 0, role: "group", "aria-label": "The pipeline" },
    h(".graph", { style: { width: `${layout.width}px`, height: `${layout.height}px` } },
      h("svg", { width: layout.width, height: layout.height, "aria-hidden": true }, layout.nodes.map((node) => node.from.map((from) => edge(from, node)))),
      layout.nodes.map(({ handoff, x, y }) => h(`a.node.${handoff.id === working?.id ? "current" : ""}`, {
        key: handoff.id, href: handoff.session ? taskLink(task.id, "steps", handoff.session) : undefined, title: handoff.summary || handoff.title,
        style: { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`, "--agent": agentColour(handoff.agent) },
      },
      h(".line", speaker(handoff.session || handoff.agent || handoff.id), handoff.round > 0 && h("small", `rework ${handoff.round}`), badge(handoff.phase)),
      h("small.clip", unmarked(handoff.title || handoff.summary) || "The task's goal")))));
}

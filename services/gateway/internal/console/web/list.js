// The list of tasks. Its search, filter and page are in the address, so that Back returns to them.

import { get } from "./api.js";
import { ago, cost, count, duration, elapsed, ended, firstLine, stateOf, taskLink, tokens } from "./format.js";
import { useEffect, useState } from "./lib/hooks.js";
import { h } from "./ui/dom.js";
import { badge, empty, heading, health, problem } from "./ui/parts.js";
import { useLoad } from "./ui/state.js";

const states = ["", "running", "waiting", "paused", "succeeded", "failed", "cancelled"];
const typingPause = 250;

/** The page that was last shown. Back draws it at once, so that the browser can scroll to where it was. */
let remembered = { address: "", page: /** @type {TaskPage | undefined} */ (undefined) };

/** @param {Fields} query */
export function listLink(query) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return text ? `#/?${text}` : "#/";
}

/** @param {Task} task */
function row(task) {
  const verdict = task.result && (task.result.verified ? h("span.good", " · verified") : h("span.warn", " · not verified"));
  return h("tr", { key: task.id },
    h("td", badge(stateOf(task))),
    h("td", h("a.goal", { href: taskLink(task.id) }, h("strong", firstLine(task.goal)),
      h("small", h("code", task.id), verdict, task.failure && ` · ${task.failure.reason}`, ` · ${task.pipeline}`, task.forked_from && " · fork"))),
    h("td", health(task.health)),
    [count(task.usage?.steps), count(tokens(task.usage)), cost(task.usage), ended(task) ? duration(elapsed(task)) : "–"].map((figure) => h("td.number", figure)),
    h("td.number.dim", { title: task.create_time }, ago(task.create_time)));
}

/** @type {(state: string, search: string) => Child} */
function nothing(state, search) {
  if (search) return empty(`No ${state} task has “${search}” in its goal or id.`);
  return state ? empty(`No task is ${state}.`) : empty("No tasks yet. Submit one here, or with ", h("code", "pi-harness run"), ".");
}

/** @param {{query: URLSearchParams}} props */
export function ListPage({ query }) {
  const [state, search, pageToken] = ["state", "search", "page"].map((name) => query.get(name) ?? "");
  const address = listLink({ state, search, page: pageToken });
  const request = { states: state || undefined, search, page_size: 50, page_token: pageToken };
  // A search may read every task, so it is repeated less often.
  const loaded = useLoad(address, (signal) => get("v1/tasks", request, { signal }), { every: search ? 20e3 : 2000 });
  if (loaded.value) remembered = { address, page: loaded.value };
  const page = remembered.address === address ? remembered.page : undefined;

  const [typed, setTyped] = useState(search);
  useEffect(() => setTyped((text) => (text.trim() === search ? text : search)), [search]);
  useEffect(() => {
    const timer = setTimeout(() => {
      // A link to another page may have been followed, with that page not drawn yet.
      if (typed.trim() !== search && !/^#\/\w/.test(location.hash)) location.replace(listLink({ state, search: typed.trim() }));
    }, typingPause);
    return () => clearTimeout(timer);
  }, [typed, state]);

  return [
    heading("Tasks",
      h("input.search", { type: "search", name: "search", placeholder: "Search goals and ids", "aria-label": "Search goals and ids", value: typed,
        onInput: (/** @type {{target: HTMLInputElement}} */ event) => setTyped(event.target.value) }),
      h("nav.pills", { "aria-label": "States" }, states.map((name) => h("a", { href: listLink({ state: name, search }), "aria-current": name === state ? "page" : undefined }, name || "all")))),
    problem({ ...loaded, value: page }),
    page && h(`section.card.flush.tasks.${loaded.staleSince ? "stale" : ""}`,
      page.tasks.length === 0 ? nothing(state, search) : h("table",
        h("thead", h("tr", ["State", "Goal", "Health"].map((title) => h("th", title)), ["Steps", "Tokens", "Cost", "Took", "Submitted"].map((title) => h("th.number", title)))),
        h("tbody", page.tasks.map(row))),
      (page.next_page_token || pageToken) && h(".actions.pager",
        pageToken && h("a.button", { href: listLink({ state, search }) }, "Newest"),
        page.next_page_token && h("a.button", { href: listLink({ state, search, page: page.next_page_token }) }, "Older"))),
  ];
}

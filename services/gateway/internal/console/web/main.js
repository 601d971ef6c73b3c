// The frame around every page, and the choice of page from the address.

import { get, keepFresh, may, session } from "./api.js";
import { auditPage } from "./audit.js";
import { fill, h } from "./dom.js";
import { approvalsOf, askingStates, inboxPage } from "./inbox.js";
import { listPage } from "./list.js";
import { empty } from "./parts.js";
import { signIn, signOut } from "./signin.js";
import { submitPage } from "./submit.js";
import { taskPage } from "./task.js";

// A page is given its element, a signal that aborts when it is left, and its part of the address. It may return a
// function, which is then told of the rest of the address as that changes.
const pages = new Map([["", listPage], ["tasks", taskPage], ["new", submitPage], ["inbox", inboxPage], ["audit", auditPage]]);

const main = h("main");
const waiting = h("span.count");
const nav = h("nav", h("a", { href: "#/" }, "Tasks"), h("a", { href: "#/inbox" }, "Inbox", waiting), h("a", { href: "#/audit" }, "Audit"));
let current;

function route() {
  if (location.hash.startsWith("#sign-in=")) return location.reload();
  const [name = "", id, ...rest] = location.hash.split("/").slice(1).map((part) => new URLSearchParams(`p=${part}`).get("p"));
  if (current?.key !== `${name}/${id}`) {
    current?.leave.abort();
    const [page, leave] = [h(".page"), new AbortController()];
    fill(main, page);
    document.title = "Pi-Harness";
    current = { key: `${name}/${id}`, leave, go: pages.has(name) ? pages.get(name)(page, leave.signal, id) : void fill(page, empty("There is no such page.")) };
  }
  current.go?.(...rest);
  for (const link of nav.children) link.ariaCurrent = link.hash === `#/${name === "tasks" ? "" : name}` ? "page" : null;
}

function switchTheme() {
  const dark = (localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  localStorage.setItem("theme", document.documentElement.dataset.theme = dark ? "light" : "dark");
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
await signIn();
const { name, role, tenant } = session.server.token;
fill(document.body, h("header.top",
  h("a.brand", { href: "#/" }, h("img", { src: "console/logo.svg", alt: "" }), "Pi-Harness"), nav,
  h("span.who", { title: `Role: ${role}` }, `${name} · ${tenant}`),
  h("button.quiet", { onclick: switchTheme }, "Theme"), h("button.quiet", { onclick: signOut }, "Sign out"),
  may("submitter") && h("a.button.primary", { href: "#/new" }, "New task")), main);
addEventListener("hashchange", route);
route();
keepFresh(new AbortController().signal, 5000, async () => {
  const { tasks } = await get("v1/tasks", { states: askingStates, page_size: 100 });
  fill(waiting, tasks.flatMap(approvalsOf).length || null);
}, () => {});

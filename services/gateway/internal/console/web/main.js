// The frame around every page, and the choice of page from the address.

import { may, session } from "./api.js";
import { AuditPage } from "./audit.js";
import { InboxPage, loadApprovals } from "./inbox.js";
import { useLayoutEffect } from "./lib/hooks.js";
import { ListPage } from "./list.js";
import { signIn, signOut } from "./signin.js";
import { SubmitPage } from "./submit.js";
import { TaskPage } from "./task/page.js";
import { h, mount } from "./ui/dom.js";
import { Dialogs } from "./ui/forms.js";
import { empty } from "./ui/parts.js";
import { Store, useLoad, useStore } from "./ui/state.js";
import { Toasts } from "./ui/toasts.js";

const address = new Store("");
/**
 * How far down each list of tasks was when it was left.
 * @type {Map<string, number>}
 */
const places = new Map();

/** @param {string} hash */
function parse(hash) {
  const [path, query] = hash.split("?");
  // Unlike decodeURIComponent, this does not throw on a stray percent sign.
  const [name = "", id = "", ...rest] = path.split("/").slice(1).map((part) => new URLSearchParams(`p=${part}`).get("p") ?? "");
  return { name, id, rest, query: new URLSearchParams(query) };
}

/** @param {ReturnType<typeof parse>} route */
function pageFor({ name, id, rest, query }) {
  switch (name) {
    case "": return h(ListPage, { query });
    case "tasks": return h(TaskPage, { key: id, id, address: rest });
    case "new": return h(SubmitPage, {});
    case "inbox": return h(InboxPage, {});
    case "audit": return h(AuditPage, {});
    default: return [h("h1", "Not found"), empty("There is no such page.")];
  }
}

function switchTheme() {
  const dark = (localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  document.documentElement.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", document.documentElement.dataset.theme);
}

/** @param {{current: string}} props */
function TopBar({ current }) {
  const { name, role, tenant } = session.server.token;
  const waiting = useLoad("approvals", loadApprovals, { every: 5000 }).value?.length ?? 0;
  /** @type {(page: string, ...text: Child[]) => Child} */
  const link = (page, ...text) => h("a", { href: `#/${page}`, "aria-current": page === current ? "page" : undefined }, ...text);
  return h("header.top",
    h("a.brand", { href: "#/" }, h("img", { src: "console/logo.svg", alt: "" }), "Pi-Harness"),
    h("nav", { "aria-label": "Pages" }, link("", "Tasks"), link("inbox", "Inbox", waiting > 0 && h("span.count", waiting)), link("audit", "Audit")),
    h("span.who", { title: `Role: ${role}` }, `${name} · ${tenant}`),
    h("button.quiet", { onClick: switchTheme }, "Theme"), h("button.quiet", { onClick: signOut }, "Sign out"),
    may("submitter") && h("a.button.primary", { href: "#/new" }, "New task"));
}

function Frame() {
  const hash = useStore(address);
  const route = parse(hash);
  const isList = route.name === "";
  useLayoutEffect(() => {
    if (route.name !== "tasks") document.title = "Pi-Harness";
    scrollTo(0, places.get(hash) ?? 0);
    // The link that was followed has gone with its page.
    if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
  }, [route.name, route.id, isList && hash]);
  return [h(TopBar, { current: route.name === "tasks" ? "" : route.name }), h("main.page", { tabIndex: -1 }, pageFor(route)), h(Dialogs, {}), h(Toasts, {})];
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
history.scrollRestoration = "manual";
// Pasting a sign-in link into a tab that shows the console changes only the fragment, which loads nothing.
addEventListener("hashchange", () => {
  if (location.hash.startsWith("#sign-in=")) return location.reload();
  if (parse(address.value).name === "") places.set(address.value, scrollY);
  address.set(location.hash);
});
await signIn();
address.set(location.hash);
mount(h(Frame, {}));

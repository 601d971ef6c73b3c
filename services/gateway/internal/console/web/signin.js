// Signing in: with this tab's session, another open tab's, a link's one-time code, a provider, or a token that is typed.
// A token is traded for a session at once, and is not kept.

import { get, post, remove, session, sleep } from "./api.js";
import { useState } from "./lib/hooks.js";
import { goToProvider, providerName, returnFromProvider } from "./oidc.js";
import { h, mount } from "./ui/dom.js";
import { Form, field } from "./ui/forms.js";
import { complain } from "./ui/toasts.js";

// Only pages of this origin can join the channel.
const tabs = new BroadcastChannel("session");
/** @type {(token: string) => void} */
let offered = () => {};
tabs.onmessage = (/** @type {MessageEvent} */ { data }) => {
  if (data.wanted && session.server) tabs.postMessage({ token: session.token });
  if (data.token) offered(data.token);
  if (data.signedOut) leave();
};

function leave() {
  sessionStorage.clear();
  location.reload();
}

export async function signOut() {
  try {
    await remove("console/api/session");
  } catch (caught) {
    const error = /** @type {ApiError} */ (caught);
    // Unless the session is over already, the user must not be left to think that it is.
    if (error.status !== 401) return complain(new Error(`You are still signed in, because the server could not end the session: ${error.message}`));
  }
  tabs.postMessage({ signedOut: true });
  leave();
}

/** @param {string} token */
async function adopt(token) {
  session.server = await get("v1/server", {}, { token });
  sessionStorage.setItem("token", token);
}

/** @param {string} token */
async function begin(token) {
  if (!/^[\x20-\x7e]+$/.test(token)) throw new Error("That is not a token: it has characters that no token has.");
  const begun = await post("console/api/session", {}, { token });
  await adopt(begun.token);
}

// Each tab that is signed in keeps an empty note in the browser, so that a new one knows whether to wait for an answer.
const notePrefix = "signed-in tab ";
const ownNote = notePrefix + Math.random();
const answerTime = 3000;

async function borrowed() {
  const notes = Object.keys(localStorage).filter((name) => name.startsWith(notePrefix));
  tabs.postMessage({ wanted: true });
  const token = await Promise.race([new Promise((resolve) => { offered = resolve; }), sleep(notes.length ? answerTime : 150)]);
  // The tabs that left these have crashed.
  if (!token) for (const note of notes) localStorage.removeItem(note);
  return token;
}

/** Resolves once session.server is set. */
export async function signIn() {
  const code = location.hash.match(/^#sign-in=(.*)/)?.[1];
  if (code !== undefined) history.replaceState(null, "", "#/");
  let why = "";
  /** @type {(error: Error) => undefined} */
  const explain = (error) => { why = error.message; };
  // The code is spent even if it is not needed. It replaces no session, so another site cannot switch one with a link.
  const linked = code && (await post("console/api/sign-in", {}, { token: code }).catch(explain))?.token;
  const returned = await returnFromProvider().catch(explain);
  const held = returned?.token ?? session.token ?? await borrowed();
  if (held) await adopt(held).catch(explain);
  if (linked && !session.server) await adopt(linked).catch(explain);
  if (!session.server) {
    const provider = await providerName();
    await new Promise((signedIn) => mount(h(SignInPage, { why, provider, tenants: returned?.tenants, signedIn })));
  }
  localStorage.setItem(ownNote, "");
  addEventListener("pagehide", () => localStorage.removeItem(ownNote));
  addEventListener("refused", () => location.reload(), { once: true });
  // Back can bring the page out of the browser's cache as it was, with its session ended since.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

/**
 * @param {object} props
 * @param {string} props.why what went wrong with the last attempt
 * @param {string} [props.provider] the name of the server's sign-in provider
 * @param {string[]} [props.tenants] those that the person can choose from
 * @param {(nothing: unknown) => void} props.signedIn
 */
function SignInPage({ why, provider, tenants, signedIn }) {
  const [trouble, setTrouble] = useState(why);
  /** @type {(label: string, tenant?: string) => Child} */
  const choice = (label, tenant) => h("button.primary", { onClick: () => goToProvider(tenant).catch((error) => setTrouble(error.message)) }, label);
  const buttons = () => h(provider ? "button" : "button.primary", "Sign in");
  return h("main.sign-in", h("section.card",
    h("h1.brand", h("img", { src: "console/logo.svg", alt: "" }), "Pi-Harness"),
    tenants ? [h("p", "Choose a tenant."), tenants.map((tenant) => choice(tenant, tenant))] : provider && choice(`Continue with ${provider}`),
    h("p", "Open the link that ", h("code", "pi-harness console"), " prints, or enter a token."),
    h(Form, { key: trouble, submit: ({ token }) => begin(token.trim()).then(signedIn), buttons, why: trouble },
      field("Token", h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" })))));
}

// Signing in: with this tab's session, another open tab's, a link's one-time code, a provider, or a token that is typed.
// A token is traded for a session at once, and is not kept.

import { get, post, remove, session, sleep } from "./api.js";
import { fill, h } from "./dom.js";
import { goToProvider, providerName, returnFromProvider } from "./oidc.js";
import { field, form } from "./parts.js";

// Only pages of this origin can join the channel.
const tabs = new BroadcastChannel("session");
let offered = () => {};
tabs.onmessage = ({ data }) => {
  if (data.wanted && session.server) tabs.postMessage({ token: session.token });
  if (data.token) offered(data.token);
  if (data.signedOut) leave();
};

function leave() {
  session.token = null;
  location.reload();
}

export async function signOut() {
  try {
    await remove("console/api/session");
  } catch (error) {
    // Unless the session is over already, the user must not be left to think that it is.
    if (error.status !== 401) return alert(`You are still signed in, because the server could not end the session: ${error.message}`);
  }
  tabs.postMessage({ signedOut: true });
  leave();
}

async function use(token) {
  session.server = await get("v1/server", {}, { token });
  session.token = token;
}

async function begin(token) {
  if (!/^[\x20-\x7e]+$/.test(token)) throw new Error("That is not a token: it has characters that no token has.");
  const begun = await post("console/api/session", {}, { token });
  await use(begun.token);
}

function borrowed() {
  tabs.postMessage({ wanted: true });
  return Promise.race([new Promise((resolve) => { offered = resolve; }), sleep(150)]);
}

/** Resolves once session.server is set. */
export async function signIn() {
  const code = location.hash.match(/^#sign-in=(.*)/)?.[1];
  if (code !== undefined) history.replaceState(null, "", "#/");
  let why;
  const explain = (error) => { why = error.message; };
  // The code is spent even if it is not needed. It replaces no session, so another site cannot switch one with a link.
  const linked = code && (await post("console/api/sign-in", {}, { token: code }).catch(explain))?.token;
  const returned = await returnFromProvider().catch(explain);
  const held = returned?.token ?? session.token ?? await borrowed();
  if (held) await use(held).catch(explain);
  if (linked && !session.server) await begin(linked).catch(explain);
  if (!session.server) await ask(why, await providerName(), returned?.tenants);
  addEventListener("refused", () => location.reload(), { once: true });
  // Back can bring the page out of the browser's cache as it was, with its session ended since.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

/**
 * @param {string} [why] what went wrong with the last attempt
 * @param {string} [provider] the name of the server's sign-in provider
 * @param {string[]} [tenants] those that the person can choose from
 */
function ask(why, provider, tenants) {
  return new Promise((signedIn) => {
    const entry = form(({ token }) => begin(token.trim()).then(signedIn),
      field("Token", h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" })),
      h(provider ? "button" : "button.primary", "Sign in"));
    const explain = (text) => fill(entry.querySelector(".alert"), text);
    const choice = (label, tenant) => h("button.primary", { onclick: () => goToProvider(tenant).catch((error) => explain(error.message)) }, label);
    explain(why);
    fill(document.body, h("main.sign-in", h("section.card",
      h("h1.brand", h("img", { src: "console/logo.svg", alt: "" }), "Pi-Harness"),
      tenants ? [h("p", "Choose a tenant."), tenants.map((tenant) => choice(tenant, tenant))] : provider && choice(`Continue with ${provider}`),
      h("p", "Open the link that ", h("code", "pi-harness console"), " prints, or enter a token."), entry)));
  });
}

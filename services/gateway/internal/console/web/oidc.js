// Signing in through the operator's OpenID Connect provider.
// The tab keeps the attempt's secret while it is away, so no cookie is needed and any gateway can finish the sign-in.

import { get, post } from "./api.js";

const path = "console/api/oidc";
const key = "oidc-attempt";

/**
 * The provider's host name, if the server has one.
 * @returns {Promise<string | undefined>}
 */
export const providerName = () => get(path, {}, { token: "" }).then(({ name }) => name || undefined, () => undefined);

/**
 * Leaves for the provider, which sends the browser back to the console.
 * @param {string} [tenant] the one to sign in to, for a person who has several
 */
export async function goToProvider(tenant) {
  const { url, secret } = await post(`${path}/begin`, {}, { token: "" });
  sessionStorage.setItem(key, JSON.stringify({ secret, tenant, page: location.hash }));
  location.assign(url);
}

/**
 * Finishes the sign-in if the provider has just sent the browser back.
 * @returns {Promise<{token?: string, tenants?: string[]} | undefined>} a session, or the tenants to choose from
 */
export async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("code") && !answer.has("error")) return undefined;
  const { secret, tenant, page } = JSON.parse(sessionStorage.getItem(key) ?? "{}");
  sessionStorage.removeItem(key);
  history.replaceState(null, "", location.pathname + (page || "#/"));
  return post(`${path}/finish`, { ...Object.fromEntries(answer), secret, tenant }, { token: "" });
}

// Runs oidc-provider with its own sign-in and consent pages, which take any password.
// Usage: node provider.mjs MODULE ADDRESS REDIRECT_URI CLIENT_SECRET

import { pathToFileURL } from "node:url";

const [module, address, redirect, secret] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(module).href);

/** @type {Record<string, object>} */
const accounts = {
  approver: { name: "Test Approver", email: "approver@example.com", email_verified: true, groups: ["staff", "leads"] },
  consultant: { name: "Test Consultant", email: "consultant@example.com", groups: ["staff", "payments"] },
  outsider: { name: "Test Outsider", email: "outsider@example.com", groups: ["<b>sales</b>"] },
};

const [host, port] = address.split(":");
new Provider(`http://${address}`, {
  clients: [{ client_id: "console", client_secret: secret, redirect_uris: [redirect] }],
  claims: { profile: ["name"], email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
}).listen(Number(port), host);

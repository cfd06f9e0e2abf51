// The REST API. The browser keeps a session's token and never the key. It is sent in a header and
// is no cookie, so a request from another site carries nothing.

const STORED = "atalho.session";
const ROLES = ["viewer", "editor", "moderator", "admin"];

export const session = () => JSON.parse(localStorage.getItem(STORED));
export const may = (role) => ROLES.indexOf(session()?.role) >= ROLES.indexOf(role);
export const mayEdit = (link) => may("admin") || (may("editor") && link.owner === session().owner);

export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error("That is not a key. A key begins with atalho_.");
  const answer = await send("POST", "sessions", { headers: { Authorization: `Bearer ${key}` } });
  localStorage.setItem(STORED, await answer.text());
}

/** Ends the session at the server first, so that a failure to is not taken for a sign-out. */
export const signOut = () => send("DELETE", "sessions/current").then(() => forgetSession());

function forgetSession(reason) {
  localStorage.removeItem(STORED);
  dispatchEvent(new CustomEvent("signout", { detail: reason }));
}

/** Throws a refusal as an error with the problem's fields. */
export async function send(method, path, { query = {}, body, headers } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const answer = await fetch(`v1/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`, {
    method,
    headers: { Authorization: `Bearer ${session()?.token}`, ...headers },
    body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
  }).catch(() => {
    throw Object.assign(new Error("The server cannot be reached. Check your connection."), { status: 503 });
  });
  if (answer.ok) return answer;
  const problem = await answer.json().catch(() => ({ detail: `The server answered ${answer.status}.` }));
  if (answer.status === 401 && path !== "sessions") forgetSession(problem.detail);
  throw Object.assign(new Error(problem.detail), problem, { status: answer.status });
}

export async function call(method, path, options) {
  const answer = await send(method, path, options);
  return answer.status === 204 ? null : answer.json();
}

export const get = (path, query) => call("GET", path, { query });
export const blob = async (path, query) => (await send("GET", path, { query })).blob();

/** A path and a query for one link. */
export function at({ slug, domain }, action = "") {
  return [`links/${encodeURIComponent(slug)}${action}`, { domain }];
}

export function act(method, link, action, body, headers) {
  const [path, query] = at(link, action);
  return call(method, path, { query, body, headers });
}

export const pageOf = ({ slug, domain }) => `#/link?${new URLSearchParams({ domain, slug })}`;

/** Repeats a call that is safe to repeat while the server is busy or away. */
export async function insist(attempt) {
  for (let left = 30; ; left--) {
    try {
      return await attempt();
    } catch (error) {
      if (left === 0 || ![429, 503].includes(error.status)) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

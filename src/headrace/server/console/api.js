// The HTTP API, and the session that it is called with.

// Not a cookie: a browser sends those to every other port of the same host too.
const SESSION = "headrace.session";
const READ_SECONDS = 30;

/** It hears "expired" when the server no longer accepts the session. */
export const session = new EventTarget();

export const signedIn = () => localStorage.getItem(SESSION) !== null;

/** Exchange the admin token, or a login link's code, for a session. */
export async function signIn(secret) {
  if (/[^ -~]/.test(secret)) throw failure("that is no token", 401);
  const { token } = await send("POST", "session", secret);
  localStorage.setItem(SESSION, token);
}

export async function signOut() {
  try {
    await call("DELETE", "session");
  } finally {
    localStorage.removeItem(SESSION);
  }
}

export const jobPath = (job, rest) => `jobs/${encodeURIComponent(job)}/${rest}`;

export const get = (path, query) => call("GET", path + queryString(query));

export const post = (path, body) => call("POST", path, body);

/** Empty values are left out, and a list repeats its name. */
export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter(Boolean)
      .map((value) => [name, value]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

async function call(method, path, body) {
  const token = localStorage.getItem(SESSION);
  try {
    return await send(method, path, token, body);
  } catch (error) {
    // A late answer must not end a newer session.
    if (error.status === 401 && [token, null].includes(localStorage.getItem(SESSION))) {
      localStorage.removeItem(SESSION);
      session.dispatchEvent(new Event("expired"));
    }
    throw error;
  }
}

async function send(method, path, token, body) {
  const response = await fetch(`api/${path}`, {
    method,
    headers: {
      Authorization: `Bearer ${token}`,
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(READ_SECONDS * 1000) : null,
  }).catch(() => {
    throw failure("the server does not answer", 0);
  });
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => null); // a proxy's own page, perhaps
  if (response.ok && answer) return answer;
  throw failure(
    answer?.error ?? `the server's answer (${response.status}) cannot be read`,
    response.status,
  );
}

const failure = (message, status) => Object.assign(new Error(message), { status });

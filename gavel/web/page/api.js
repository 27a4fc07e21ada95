// Requests to the API. The token lasts as long as the tab, and travels only in a header.

const TOKEN = "gavel-token";
const READ_TIMEOUT_MS = 60_000;
const NO_ANSWER = "Gavel does not answer. Check that it is running, and try again.";

/** Tells of "online", "offline" and "refused". */
export const connection = new EventTarget();

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Whether the same request may succeed later. A body that breaks off has no status. */
export const mayPass = (error) => !error.status || error.status === 429 || error.status >= 500;

export const goalPath = (id, ...rest) => ["goals", id, ...rest].map(encodeURIComponent).join("/");

export async function request(path, options = {}) {
  const headers = { ...options.headers, authorization: `Bearer ${token.get()}` };
  let response;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    connection.dispatchEvent(new Event("offline"));
    throw new ApiError(NO_ANSWER, 0);
  }
  const { status } = response;
  connection.dispatchEvent(new Event([502, 503, 504].includes(status) ? "offline" : "online"));
  if (response.ok) return response;
  if (status === 401) connection.dispatchEvent(new Event("refused"));
  const body = await response.json().catch(() => null);
  throw new ApiError(body?.error?.message ?? `The server answered with status ${status}.`, status);
}

export async function get(path, signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  return (await request(path, { signal: limited })).json();
}

export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export async function download(goal, name, route = ["files", ...name.split("/")]) {
  const response = await request(goalPath(goal, ...route));
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), READ_TIMEOUT_MS);
}

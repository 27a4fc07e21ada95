// Requests to the API. The token travels only in a header.

const READ_TIMEOUT_MS = 60_000;
const NO_ANSWER = "Gavel does not answer. Check that it is running, and try again.";
const LONG_NUMBER = /[:,[]-?\d{16}/;

/** Tells when it goes "offline" or is "online" again, and when its token is "refused". */
export const connection = Object.assign(new EventTarget(), { token: null, isDown: false });

function note(isDown) {
  if (isDown === connection.isDown) return;
  connection.isDown = isDown;
  connection.dispatchEvent(new Event(isDown ? "offline" : "online"));
}

/** For taking back a notice that Gavel does not answer. */
export const afterOutage = (signal, act) => connection.addEventListener("online", act, { signal });

class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Whether the same request may succeed later. A body that breaks off has no status. */
export const mayPass = (error) => !error.status || error.status === 429 || error.status >= 500;

export const goalPath = (id, ...rest) => ["goals", id, ...rest].map(encodeURIComponent).join("/");

/** The browser's own words for a lost connection would tell a user nothing. */
function unanswered(error) {
  throw error.name === "AbortError" ? error : new ApiError(NO_ANSWER, 0);
}

export async function request(path, options = {}) {
  const { token } = connection;
  const headers = { ...options.headers, authorization: `Bearer ${token}` };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch((error) => {
    // An upload also fails when one of its files cannot be read.
    const isOutage = error.name !== "AbortError" && !(options.body instanceof FormData);
    if (isOutage) note(true);
    unanswered(error);
  });
  const { status } = response;
  const isDown = [502, 503, 504].includes(status);
  note(isDown);
  if (response.ok) return response;
  if (status === 401 && token === connection.token) connection.dispatchEvent(new Event("refused"));
  const body = await response.json().catch(() => null);
  const other = `Something between you and Gavel refused the request, with status ${status}.`;
  throw new ApiError(body?.error?.message ?? (isDown ? NO_ANSWER : other), status);
}

/** A number of 16 digits or more, such as an account to approve a payment to, keeps them all. */
function exactly(_, value, context) {
  const isLong = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLong && context ? JSON.rawJSON(context.source) : value;
}

const read = (response) =>
  response
    .text()
    .then((text) => JSON.parse(text, LONG_NUMBER.test(text) ? exactly : undefined))
    .catch(unanswered);

export async function get(path, signal) {
  const limited = AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  return read(await request(path, { signal: limited }));
}

/** A repeat with the same `key` makes no second goal. */
export async function post(path, body = {}, key = null) {
  const isForm = body instanceof FormData;
  const headers = {
    ...(!isForm && { "content-type": "application/json" }),
    ...(key && { "idempotency-key": key }),
  };
  const sent = isForm ? body : JSON.stringify(body);
  return read(await request(path, { method: "POST", headers, body: sent }));
}

export const bytesAt = async (path) => (await request(path)).blob().catch(unanswered);

export async function download(path, name) {
  const href = URL.createObjectURL(await bytesAt(path));
  Object.assign(document.createElement("a"), { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), READ_TIMEOUT_MS);
}

export function dataUrl(blob, type) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob.slice(0, blob.size, type));
  });
}

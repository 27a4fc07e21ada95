// Keeps what is shown up to date: a goal's event stream, and reads that repeat and retry.

import { get, goalPath, mayPass, request } from "./api.js";

const RETRY_MS = 2000;
const MIN_GAP_MS = 250;
const MAX_GAP_MS = 8000;
// The server sends a keep-alive every 15 seconds.
const SILENCE_MS = 35_000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function visible() {
  while (document.hidden) {
    await new Promise((seen) =>
      document.addEventListener("visibilitychange", seen, { once: true }),
    );
  }
}

/** The last answer to a GET. Calls of `refresh` in a burst share one request. */
export class Resource {
  data = null;
  error = null;
  #stale = false;
  #reading = false;

  constructor(path, signal, changed) {
    Object.assign(this, { path, signal, changed });
  }

  every(ms) {
    const timer = setInterval(() => this.refresh(), ms);
    this.signal.addEventListener("abort", () => clearInterval(timer));
    this.refresh();
    return this;
  }

  async refresh() {
    this.#stale = true;
    if (this.#reading) return;
    this.#reading = true;
    while (this.#stale && !this.signal.aborted) {
      await visible();
      this.#stale = false;
      const began = performance.now();
      try {
        this.data = await get(this.path, this.signal);
        this.error = null;
      } catch (error) {
        this.error = error;
        this.#stale ||= mayPass(error);
      }
      if (!this.signal.aborted) this.changed();
      // A large goal is slow to read and to draw, so it is read less often.
      const gap = Math.min(Math.max(MIN_GAP_MS, 2 * (performance.now() - began)), MAX_GAP_MS);
      await sleep(this.error ? RETRY_MS : gap);
    }
    this.#reading = false;
  }
}

/** Calls `hear(name, data)` for each frame until the goal has ended, and none twice. */
export async function follow(goal, signal, hear) {
  let last = "0";
  while (!signal.aborted) {
    await visible();
    try {
      for await (const frame of frames(
        `${goalPath(goal, "events")}?text=true&progress=true`,
        last,
        signal,
      )) {
        last = frame.id ?? last;
        const data = JSON.parse(frame.data);
        hear(frame.event, data);
        // A paused goal may be resumed from anywhere.
        if (frame.event === "end" && data.status !== "paused") return;
      }
    } catch (error) {
      if (!mayPass(error)) return hear("refused");
    }
    await sleep(RETRY_MS);
  }
}

// EventSource cannot send a header.
async function* frames(path, last, signal) {
  const own = new AbortController();
  const hangUp = () => own.abort();
  // A browser keeps six connections to a server, so a hidden tab gives its own back.
  document.addEventListener("visibilitychange", hangUp, { signal: own.signal });
  let silence = setTimeout(hangUp, SILENCE_MS);
  try {
    const headers = { "last-event-id": last };
    const response = await request(path, {
      headers,
      signal: AbortSignal.any([signal, own.signal]),
    });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(silence);
      silence = setTimeout(hangUp, SILENCE_MS);
      const blocks = (rest + chunk.value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks.filter((block) => !block.startsWith(":"))) {
        yield Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s, 2)));
      }
    }
  } finally {
    clearTimeout(silence);
    hangUp();
  }
}

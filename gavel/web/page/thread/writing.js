// The last lines that the running tasks' models have written.

import { h } from "../shared/dom.js";

const KEPT_CHARS = 2000;
const KEPT_TASKS = 500;
const QUIET_SECONDS = 1;

/** One call for each task: the newest, or once that has fallen quiet, any that goes on. */
export class Tails {
  #tails = new Map();

  add({ task, call, offset, text, at }) {
    const last = offset > 0 && this.#tails.get(task);
    if (last && last.call !== call && at < last.at + QUIET_SECONDS) return;
    const before = last?.call === call && last.end === offset ? last.text : offset ? "…" : "";
    // Offsets count whole characters, as spreading a string does.
    const kept = [...(before + text)].slice(-KEPT_CHARS).join("");
    this.forget(task);
    this.#tails.set(task, { call, at, end: offset + [...text].length, text: kept });
    if (this.#tails.size > KEPT_TASKS) this.forget(this.#tails.keys().next().value);
  }

  forget(task) {
    this.#tails.delete(task);
  }

  of(task) {
    return task.status === "running" && this.#tails.get(task.id)?.text;
  }
}

export function tailView(task, page) {
  const text = page.goal.data?.status === "running" && page.tails.of(task);
  return text && h("div.tail", { tabindex: 0 }, h("p", text));
}

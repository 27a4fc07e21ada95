// The last lines that the running tasks' models have written.

import { h } from "./dom.js";
import { whole } from "./format.js";
import { section } from "./parts.js";

const KEPT_CHARS = 2000;
const KEPT_TASKS = 500;
const MAX_SHOWN = 6;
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
  return text && h("div.tail", h("pre", text));
}

export function writingView(graph, page) {
  const tasks = graph.tasks.filter((task) => page.tails.of(task));
  if (!tasks.length || page.goal.data.status !== "running") return null;
  const card = (task) =>
    h(
      "div.card",
      h("button.link", { onclick: () => page.openTask(task.id) }, task.id),
      tailView(task, page),
    );
  return section(
    "Being written",
    tasks.length > MAX_SHOWN && h("small", `${MAX_SHOWN} of ${whole(tasks.length)} tasks`),
    h("div.writing", tasks.slice(0, MAX_SHOWN).map(card)),
  );
}

// The task graph: cards with edges while it is small, and a tile for each task once it is large.

import { h } from "../shared/dom.js";
import { count, joined, usd, whole } from "../shared/format.js";
import { empty, isOpen, model, section, status } from "../shared/parts.js";
import { layOut } from "./layout.js";

const MAX_CARDS = 40;
const MAX_TILES = 2000;
const ROW_PX = 84;
const CARD_SHARE = 0.82;
const ARROWS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function graphView(graph, page) {
  const { stages, edges } = layOut(graph.tasks);
  const tasks = stages.flat();
  if (!tasks.length) {
    const hint = isOpen(page.goal.data)
      ? "They appear once a coordinator takes the goal up."
      : "The goal ended before it had any.";
    return empty("No tasks", hint);
  }
  const tally = [
    ...Map.groupBy(
      tasks.filter((task) => task.role === "work"),
      (task) => task.status,
    ),
  ]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([name, own]) => h("span", status(name), ` ${whole(own.length)}`));
  const body = tasks.length > MAX_CARDS ? tiles(stages, page) : cards(stages, edges, graph, page);
  return section("Tasks", h("div.legend", tally), body);
}

function cards(stages, edges, graph, page) {
  const height = ROW_PX * Math.max(...stages.map((stage) => stage.length));
  const width = stages.length - 1 + CARD_SHARE;
  const places = new Map(
    stages.flatMap((stage, x) =>
      stage.map((task, row) => [
        task.id,
        { task, x, y: height / 2 + ROW_PX * (row + 0.5 - stage.length / 2) },
      ]),
    ),
  );
  const edge = ([from, to]) => {
    const [a, b] = [places.get(from), places.get(to)];
    if (!a || !b) return null;
    const bend = b.x - (1 - CARD_SHARE) / 2;
    const d = `M${a.x + CARD_SHARE} ${a.y}H${b.x - 1 + CARD_SHARE}C${bend} ${a.y} ${bend} ${b.y} ${b.x} ${b.y}`;
    return h([from, to].includes(page.panel?.task) ? "path.near" : "path", { d });
  };
  const style = { height: `${height}px`, "--width": width, "--card": CARD_SHARE };
  const lines = {
    viewBox: `0 0 ${width} ${height}`,
    preserveAspectRatio: "none",
    "aria-hidden": true,
  };
  return h(
    "div.card.canvas.scroll",
    h(
      "div.graph",
      { style },
      h("svg", lines, edges.map(edge)),
      [...places.values()].map((place) => card(place, graph, page)),
    ),
  );
}

function card({ task, x, y }, graph, page) {
  const tries = task.attempts.findLast((attempt) => attempt.specialist)?.number;
  return h(
    "button.node",
    { ...opening(task, page), style: { "--x": x, top: `${y}px` } },
    h("span.spread", h("strong", task.id), tries > 1 && h("small.retry", `try ${tries}`)),
    h("small", task.specialist ?? task.skill, " ", model(task.model)),
    h("small.doing", doing(task, graph, page)),
  );
}

const isAsking = (task, page) =>
  page.goal.data.questions.some((question) => question.task === task.id);

function doing(task, graph, page) {
  const { spent } = task;
  if (isAsking(task, page)) return "waits for an answer";
  if (task.status === "done") return joined("done", spent.priced && spent.usd && usd(spent.usd));
  if (task.status !== "running") return joined(task.status, task.reason);
  const said = page.progress?.tasks.find(({ id, awarded_at }) => id === task.id && awarded_at);
  if (said?.text) return joined(said.text, said.total > 0 && `${said.done} of ${said.total}`);
  return graph.tasks.some((other) => other.reviews === task.id && other.status === "running")
    ? "in review"
    : "running";
}

function opening(task, page) {
  return {
    "data-status": isAsking(task, page) ? "asking" : task.status,
    "aria-current": page.panel?.task === task.id,
    title: `${task.id}: ${task.status}\n${task.do.slice(0, 200)}`,
    onclick: () => page.openTask(task.id),
  };
}

function tiles(stages, page) {
  const wanted = page.filter.trim().toLowerCase();
  const matches = (task) =>
    joined(task.id, task.status, task.specialist, task.model, task.do)
      .toLowerCase()
      .includes(wanted);
  const found = stages.flat().filter(matches);
  const shown = new Set(found.slice(0, MAX_TILES));
  // One stop for the Tab key; the arrow keys move among the tiles.
  const tile = (task) =>
    h("button.tile", {
      ...opening(task, page),
      "aria-label": `${task.id}: ${task.status}`,
      tabindex: task === found[0] ? 0 : -1,
    });
  const group = (stage, index) => {
    const own = stage.filter((task) => shown.has(task));
    return (
      own.length > 0 && h("div.stage", h("small", `Stage ${index + 1}`), h("div", own.map(tile)))
    );
  };
  return h(
    "div.card.mosaic",
    h(
      "div.spread",
      h("input", {
        type: "search",
        value: page.filter,
        "aria-label": "Find tasks",
        placeholder: "Find by name, status, model or text",
        oninput: ({ target }) => page.set({ filter: target.value }),
      }),
      h(
        "small",
        joined(
          count(found.length, "task"),
          found.length > MAX_TILES && `the first ${whole(MAX_TILES)} are shown`,
        ),
      ),
    ),
    h("div.stages", { onkeydown: moveFocus }, stages.map(group)),
  );
}

function moveFocus(event) {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const all = [...event.currentTarget.querySelectorAll(".tile")];
  all[all.indexOf(event.target) + ARROWS[event.key]]?.focus();
}

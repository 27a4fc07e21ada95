// One goal: what is read about it, and which tab and panel are open.

import { download, goalPath, post } from "./api.js";
import { boardView } from "./board.js";
import { deliverableView, passageView } from "./deliverable.js";
import { h, patch } from "./dom.js";
import { clock, whole } from "./format.js";
import { goalHead, isOpen } from "./goal-head.js";
import { graphView } from "./graph.js";
import { follow, Resource } from "./live.js";
import { loaded, problem, table } from "./parts.js";
import { taskView } from "./task.js";
import { timelineView } from "./timeline.js";
import { Tails, writingView } from "./writing.js";

const TABS = ["Work", "Deliverable", "Board", "Events"];
const MAX_EVENTS = 500;
const TICK_MS = 1000;
// Longer than any double click.
const SETTLE_MS = 1000;
// News of a large goal must leave the browser time for its user.
const REST_PER_PAINT = 8;

export function showGoal(root, id, context) {
  const page = new GoalPage(root, id, context);
  const { signal } = context;
  const timer = setInterval(() => page.goal.data?.status === "running" && page.draw(), TICK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  addEventListener("keydown", ({ key }) => key === "Escape" && page.closePanel(), { signal });
  follow(id, signal, (name, data) => page.hear(name, data));
  page.refresh();
  page.draw();
}

class GoalPage {
  tab = null;
  /** `{task, resource}` or `{source, claim}`, with the `opener` that gets the focus back. */
  panel = null;
  filter = "";
  /** Which of the claims are shown. */
  claims = { verdict: null, start: 0 };
  events = [];
  eventCount = 0;
  /** What each award's holder last said that it is doing. */
  activity = new Map();
  tails = new Tails();
  message = null;
  sending = false;
  #questions = [];
  #unsettled = null;
  #status = null;
  #drawing = false;
  #paintMs = 0;

  constructor(root, id, context) {
    Object.assign(this, { root, id }, context);
    this.goal = new Resource(goalPath(id), this.signal, () => this.#goalChanged());
    this.graph = this.#resource("tasks");
    this.board = this.#resource("board");
  }

  #resource(...path) {
    return new Resource(goalPath(this.id, ...path), this.signal, () => this.draw());
  }

  #goalChanged() {
    const goal = this.goal.data;
    if (goal && goal.status !== this.#status) {
      this.#status = goal.status;
      // Someone who is looking into a task is not taken away from it.
      if (!this.tab && !this.panel && !isOpen(goal) && goal.answer) this.tab = "Deliverable";
      document.title = `${goal.status}: ${goal.goal.slice(0, 60)} · Gavel`;
      this.refreshSidebar();
    }
    this.draw();
  }

  refresh() {
    this.goal.refresh();
    this.graph.refresh();
    this.#refreshDetails();
  }

  #refreshDetails() {
    if (this.tab === "Board") this.board.refresh();
    this.panel?.resource?.refresh();
  }

  hear(name, data) {
    if (name === "activity") {
      this.activity.set(data.award, data);
      this.#refreshDetails();
      return this.draw();
    }
    if (name === "text") {
      this.tails.add(data);
      return this.draw();
    }
    if (name === "event") {
      if (data.kind === "awarded") this.tails.forget(data.task);
      this.eventCount += 1;
      if (this.events.push(data) > MAX_EVENTS) this.events.shift();
    }
    const settled =
      name === "end" && data.status === this.#status && !this.goal.data.pending.length;
    if (!settled) this.refresh();
  }

  /** The server's time, which this machine's clock may be far from. */
  get now() {
    return this.graph.data.now + (performance.now() - this.graph.readAt) / 1000;
  }

  set(fields) {
    Object.assign(this, fields);
    this.#refreshDetails();
    this.#paint();
  }

  async command(name, body) {
    if (this.sending) return;
    this.set({ sending: true });
    await this.#reporting(async () => (this.goal.data = await post(goalPath(this.id, name), body)));
    this.set({ sending: false });
    this.refresh();
  }

  /** Not while questions have just moved, since a click may be meant for the one that was there. */
  get takesAnswers() {
    return !this.sending && !this.#unsettled;
  }

  #noteQuestions() {
    const ids = this.goal.data?.questions.map(({ id }) => id) ?? [];
    if (this.#questions.some((id, place) => ids[place] !== id)) {
      clearTimeout(this.#unsettled);
      this.#unsettled = setTimeout(() => {
        this.#unsettled = null;
        if (!this.signal.aborted) this.draw();
      }, SETTLE_MS);
    }
    this.#questions = ids;
  }

  download(name, route) {
    return this.#reporting(() => download(this.id, name, route));
  }

  async #reporting(action) {
    const message = await action().then(
      () => null,
      (error) => error.message,
    );
    this.set({ message });
  }

  openTask(task) {
    this.openPanel({ task, resource: this.#resource("tasks", task) });
  }

  openPanel(panel) {
    const inside = document.activeElement.closest(".panel");
    this.set({ panel: { ...panel, opener: inside ? this.panel.opener : document.activeElement } });
    this.root.querySelector(".panel").focus({ preventScroll: true });
  }

  closePanel() {
    const opener = this.panel?.opener;
    this.set({ panel: null });
    opener?.focus();
  }

  draw() {
    if (this.#drawing) return;
    this.#drawing = true;
    const paint = () => {
      this.#drawing = false;
      this.#paint();
    };
    setTimeout(() => requestAnimationFrame(paint), REST_PER_PAINT * this.#paintMs);
  }

  #paint() {
    const began = performance.now();
    this.#noteQuestions();
    const body = (goal) => [
      goalHead(goal, this),
      problem(this.message),
      tabs(this),
      tabBody(goal, this),
    ];
    patch(this.root, h("div.page", loaded(this.goal, body)), this.panel && panel(this));
    this.#paintMs = performance.now() - began;
  }
}

function tabs(page) {
  const tab = (name) =>
    h(
      "button",
      { "aria-pressed": name === (page.tab ?? "Work"), onclick: () => page.set({ tab: name }) },
      name,
    );
  return h("div.tabs", { role: "group", "aria-label": "Views of the goal" }, TABS.map(tab));
}

function tabBody(goal, page) {
  const views = {
    Work: () =>
      loaded(page.graph, (graph) =>
        [graphView, writingView, timelineView].map((view) => view(graph, page)),
      ),
    Deliverable: () => deliverableView(goal, page),
    Board: () => loaded(page.board, (board) => boardView(board, page)),
    Events: () => eventList(page),
  };
  const name = page.tab ?? "Work";
  return h("div", { "data-key": name }, views[name]());
}

function eventList(page) {
  const row = ({ at, task, text }) => [
    clock(at),
    task && h("button.link", { onclick: () => page.openTask(task) }, task),
    text,
  ];
  return [
    h("div.card.events", table(["Time", "Task", "Event"], page.events.toReversed().map(row))),
    page.eventCount > MAX_EVENTS &&
      h(
        "p.quiet",
        `The last ${MAX_EVENTS} of ${whole(page.eventCount)} events. gavel trace shows them all.`,
      ),
  ];
}

function panel(page) {
  const { task, resource, source, claim } = page.panel;
  const label = source ? `Source ${source.number}` : `Task ${task}`;
  return h(
    "aside.panel",
    { tabindex: -1, "aria-label": label, "data-key": label },
    h("button.close", { "aria-label": "Close", onclick: () => page.closePanel() }, "×"),
    source ? passageView(source, claim) : loaded(resource, (full) => taskView(full, page)),
  );
}

// One goal: what is read about it, what is done to it, and which tab and panel are open.

import { boxOf, Composer } from "../compose/composer.js";
import { afterOutage, goalPath, post } from "../shared/api.js";
import { h, patch } from "../shared/dom.js";
import { Draft, keep } from "../shared/kept.js";
import { follow, Resource } from "../shared/live.js";
import { empty, icon, isOpen, loaded, problem } from "../shared/parts.js";
import { Asking } from "../thread/asking.js";
import { Batch } from "../thread/batch.js";
import { passageView } from "../thread/deliverable.js";
import { threadView } from "../thread/thread.js";
import { Turn } from "../thread/turn.js";
import { Tails } from "../thread/writing.js";
import { boardView } from "../work/board.js";
import { Events } from "../work/events.js";
import { graphView } from "../work/graph.js";
import { taskView } from "../work/task.js";
import { timelineView } from "../work/timeline.js";
import { gauges, goalHead, TABS } from "./goal-head.js";

const TICK_MS = 1000;
// While any agent works, the coordinator records the time every two seconds.
const UNRECORDED_SECONDS = 3;
const EARLIER_AT_ONCE = 5;
// News of a large goal must leave the browser time for its user.
const REST_PER_PAINT = 8;

export function showGoal(root, id, context) {
  const page = new GoalPage(root, id, context);
  const { signal } = context;
  const timer = setInterval(() => page.goal.data?.status === "running" && page.draw(), TICK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  addEventListener("keydown", ({ key }) => key === "Escape" && page.closePanel(), { signal });
  for (const name of ["wheel", "touchmove", "keydown", "pointerdown"])
    addEventListener(name, () => (page.isLanding = false), { signal, passive: true });
  page.composer.takeDrops(root);
  follow(id, signal, (name, data) => page.hear(name, data));
  page.goal.refresh();
  return page;
}

class GoalPage {
  tab = "";
  /** `{task, resource}` or `{source, claim}`, with the `opener` that gets the focus back. */
  panel = null;
  filter = "";
  events = new Events();
  tails = new Tails();
  progress = null;
  batch = null;
  /** The turns before this goal's that are shown, the oldest first. */
  earlier = [];
  sending = false;
  /** Until the user moves, the latest turn is kept in view while those above it load. */
  isLanding = true;
  #progressAt = 0;
  #drafts = new Map();
  /** Why a command failed, and the `draft` of the form that sent it. */
  #failed = null;
  #status = null;
  #asked = null;
  #drawing = false;
  #paintMs = 0;

  constructor(root, id, context) {
    Object.assign(this, { root, id }, context);
    const paint = () => this.paint();
    this.turn = new Turn(id, this, () => this.#goalChanged());
    this.goal = this.turn.goal;
    this.graph = this.#resource("tasks");
    this.board = this.#resource("board");
    this.composer = new Composer(boxOf(id), context, paint);
    this.asking = new Asking(this.me, this.signal, paint, () => this.#answered());
    afterOutage(this.signal, this.#forgetFailure);
  }

  #forgetFailure = () => {
    this.#failed = null;
    this.paint();
  };

  #resource(...path) {
    return new Resource(goalPath(this.id, ...path), this.signal, () => this.draw());
  }

  #goalChanged() {
    const goal = this.goal.data;
    if (goal && goal.status !== this.#status) {
      if (this.#status === null) this.showEarlier();
      if (this.#status === null || !isOpen(goal)) this.turn.files.refresh();
      [this.#status, this.#failed] = [goal.status, null];
      if (goal.rows) this.batch ??= new Batch(this);
      document.title = `${goal.status}: ${goal.goal.slice(0, 60)} · Gavel`;
      this.sidebar.refresh();
    }
    this.draw();
  }

  get hasEarlier() {
    return this.goal.data.earlier.length > this.earlier.length;
  }

  showEarlier() {
    const ids = this.goal.data.earlier;
    const unread = ids.slice(0, ids.length - this.earlier.length).slice(-EARLIER_AT_ONCE);
    const turns = unread.map((id) => new Turn(id, this));
    for (const { goal, files } of turns) [goal, files].forEach((resource) => resource.refresh());
    this.earlier.unshift(...turns);
  }

  showTab(name = "") {
    this.tab = Object.hasOwn(TABS, name) ? name : "";
    keep(`tab ${this.id}`, this.tab || undefined);
    this.isLanding = true;
    scrollTo(0, 0);
    this.set({ panel: null });
  }

  refresh() {
    this.goal.refresh();
    this.#refreshDetails();
  }

  #refreshDetails() {
    if (this.tab === "work" || this.panel?.task) this.graph.refresh();
    if (this.tab === "board") this.board.refresh();
    if (this.tab === "") this.batch?.items.refresh();
    this.panel?.resource?.refresh();
  }

  hear(name, data) {
    if (name === "text") {
      this.tails.add(data);
    } else if (name === "progress") {
      const { rows, at } = this.progress ?? {};
      if (at !== data.at) this.#progressAt = performance.now();
      if (JSON.stringify(rows) !== JSON.stringify(data.rows)) this.batch?.items.refresh();
      this.progress = data;
    } else if (name === "activity") {
      if (this.tab === "board") this.board.refresh();
      this.panel?.resource?.refresh();
    } else {
      if (name === "event") this.events.add(data);
      if (data?.kind === "awarded") this.tails.forget(data.task);
      // The stream of a paused goal ends again and again.
      const isKnown = name === "end" && data.status === this.#status;
      if (isKnown && !this.goal.data.pending.length) return;
      this.refresh();
    }
    this.draw();
  }

  /** How long ago its last record was made, as far as that can have been work. */
  get #unrecorded() {
    const isCounting = this.progress?.counting && this.#status === "running";
    const seconds = (performance.now() - this.#progressAt) / 1000;
    return isCounting ? Math.min(seconds, UNRECORDED_SECONDS) : 0;
  }

  /** By the server's clock. It stands still when Gavel does. */
  get workedUntil() {
    return (this.progress?.at ?? this.goal.data.updated_at) + this.#unrecorded;
  }

  get seconds() {
    return (this.progress ?? this.goal.data).seconds + this.#unrecorded;
  }

  /** Skipped tasks, such as a denied plan's, count only once the goal has fallen short. */
  isCounted(status) {
    return status !== "skipped" || ["failed", "partial", "cancelled"].includes(this.#status);
  }

  /** `[done, total]` of its tasks or rows. */
  get tally() {
    const counts = this.progress?.counts ?? {};
    const counted = Object.keys(counts).filter((status) => this.isCounted(status));
    return [counts.done ?? 0, counted.reduce((sum, status) => sum + counts[status], 0)];
  }

  set(fields) {
    Object.assign(this, fields);
    this.#refreshDetails();
    this.paint();
  }

  draft(name, blank) {
    if (!this.#drafts.has(name))
      this.#drafts.set(name, new Draft(`${name} ${this.id}`, blank, this.#forgetFailure));
    return this.#drafts.get(name);
  }

  problemAt(draft) {
    return this.#failed?.draft === draft && problem(this.#failed.message);
  }

  async #send(draft, action) {
    if (this.sending) return;
    this.#failed = null;
    this.set({ sending: true });
    try {
      await action();
      draft?.clear();
    } catch (error) {
      this.#failed = { draft, message: error.message };
    }
    this.set({ sending: false });
    if (this.#failed) this.root.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
    this.refresh();
  }

  command(name, body, draft = null) {
    return this.#send(draft, async () => {
      this.goal.data = await post(goalPath(this.id, name), body);
      this.root.closest("main")?.focus({ preventScroll: true });
    });
  }

  fork(body, draft) {
    return this.#send(draft, async () => {
      const made = await post(goalPath(this.id, "fork"), body, draft.fields.key);
      this.sidebar.refresh();
      if (!this.signal.aborted) location.hash = `#/goals/${made.id}`;
    });
  }

  #answered() {
    this.refresh();
    this.sidebar.refresh();
    // The focus went with its question.
    if (document.activeElement === document.body)
      this.root.querySelector(".asks")?.focus({ preventScroll: true });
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
      this.paint();
    };
    setTimeout(() => requestAnimationFrame(paint), REST_PER_PAINT * this.#paintMs);
  }

  paint() {
    if (this.signal.aborted) return;
    const began = performance.now();
    const body = (goal) => [
      goalHead(goal, this),
      h(
        this.tab ? "div.page" : "div.page.column.thread",
        { "data-key": this.tab },
        this.problemAt(null),
        tabBody(goal, this),
      ),
    ];
    const gone = () =>
      h("div.page", empty("There is no such goal", "It was deleted, or it is someone else's."));
    const isGone = this.goal.error?.status === 404;
    const view = isGone ? gone() : loaded(this.goal, body);
    patch(this.root, h("div.sheets", view), this.panel && panel(this));
    this.#keepInView();
    this.#paintMs = performance.now() - began;
  }

  #keepInView() {
    const question = this.root.querySelector(".asks .question");
    const isNew = question?.dataset.key !== this.#asked;
    this.#asked = question?.dataset.key;
    if (this.isLanding && this.earlier.length) this.root.querySelector(".latest")?.scrollIntoView();
    if (isNew || this.isLanding) question?.scrollIntoView({ block: "nearest" });
  }
}

function tabBody(goal, page) {
  const views = {
    "": () => threadView(goal, page),
    work: () => [
      gauges(goal, page),
      loaded(page.graph, (graph) => [graphView(graph, page), timelineView(graph, page)]),
    ],
    board: () => loaded(page.board, (board) => boardView(board, page)),
    events: () => page.events.view(page),
  };
  const needsUser = goal.questions.length > 0 || goal.status === "paused";
  const link = () => h("a", { href: `#/goals/${goal.id}` }, "See what it waits for");
  return [page.tab && needsUser && h("p.notice.warn", link()), views[page.tab]()];
}

function panel(page) {
  const { task, resource, source, claim } = page.panel;
  const label = source ? `Source ${source.number}` : `Task ${task}`;
  const close = { "aria-label": "Close", onclick: () => page.closePanel() };
  return h(
    "aside.panel",
    { tabindex: -1, "aria-label": label, "data-key": label },
    h("button.plain.close", close, icon("cross")),
    source ? passageView(source, claim) : loaded(resource, (full) => taskView(full, page)),
  );
}

// The form that submits a goal with its files and budget.

import { request } from "./api.js";
import { h, patch } from "./dom.js";
import { size } from "./format.js";
import { budgetFields, budgetOf, problem } from "./parts.js";

const STRATEGIES = {
  auto: "Auto: what has worked best",
  solo: "Solo: one bidder, checked",
  reviewed: "Reviewed: checked, then judged",
  swarm: "Swarm: three candidates",
};

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Agents know a file by its name alone, so a second file of one name gets a number. */
function freeName(name, taken) {
  const [, stem, suffix] = name.match(/^(.+?)(\.[^.]*)?$/s);
  let free = name;
  for (let number = 2; taken.has(free); number++) free = `${stem}-${number}${suffix ?? ""}`;
  return free;
}

export function showNewGoal(root, { me, signal, refreshSidebar }) {
  const files = new Map();
  // The same until the form changes, so that sending again after a lost reply makes no second goal.
  let key = newKey();
  let sending = false;
  let message = null;

  function change(edit) {
    message = null;
    edit();
    key = newKey();
    draw();
  }

  function add(file) {
    const name = file.name.normalize();
    const free = freeName(name, files);
    files.set(free, file);
    if (free !== name) message = `Another file is named ${name}, so this one is sent as ${free}.`;
  }

  function pick({ target }) {
    change(() => [...target.files].forEach(add));
    target.value = "";
  }

  function drop(event) {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    change(() => {
      for (const item of [...event.dataTransfer.items].filter(({ kind }) => kind === "file")) {
        const file = item.getAsFile();
        if (item.webkitGetAsEntry()?.isDirectory)
          message = `${file.name} is a folder. Drop its files instead.`;
        else add(file);
      }
    });
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    [sending, message] = [true, null];
    draw();
    try {
      const goal = await send(event.target, files, key, me);
      refreshSidebar();
      if (!signal.aborted) location.hash = `#/goals/${goal.id}`;
    } catch (error) {
      message = error.message;
    }
    sending = false;
    draw();
  }

  const chip = ([name, { size: bytes }]) =>
    h(
      "span.chip",
      name,
      h("small", size(bytes)),
      h(
        "button.link",
        {
          type: "button",
          "aria-label": `Remove ${name}`,
          onclick: () => change(() => files.delete(name)),
        },
        "×",
      ),
    );

  const draw = () =>
    patch(
      root,
      h(
        "form.page.compose",
        { onsubmit, oninput: () => (key = newKey()) },
        h("h1", "What should be done?"),
        h(
          "p.lead",
          "Gavel plans the tasks, specialists bid for each, and the work is checked before you get it.",
        ),
        h(
          "div.card.sheet",
          h("textarea", {
            name: "goal",
            required: true,
            rows: 5,
            "aria-label": "Goal",
            placeholder: "Say what you want, in plain language.",
          }),
          h(
            "div.chips",
            h(
              "label.button",
              "Add files",
              h("input.unseen", { type: "file", multiple: true, oninput: pick }),
            ),
            files.size ? [...files].map(chip) : h("span.quiet", "or drop them here"),
          ),
        ),
        options(me),
        problem(message),
        h("button.primary", { "aria-disabled": sending }, sending ? "Sending…" : "Submit goal"),
      ),
    );

  root.ondragover = (event) => event.preventDefault();
  root.ondrop = drop;
  document.title = "New goal · Gavel";
  draw();
}

function options(me) {
  const tick = (name, label) => h("label.tick", h("input", { type: "checkbox", name }), label);
  const strategies = Object.entries(STRATEGIES).map(([value, label]) =>
    h("option", { value }, label),
  );
  return [
    h(
      "label.field",
      "Files to deliver",
      h("input", { name: "deliver", placeholder: "Optional: report.docx, slides.pptx" }),
    ),
    h(
      "fieldset",
      h("legend", "Budget"),
      h("div.fields", budgetFields(me.default_budget, me.limits)),
    ),
    h(
      "fieldset",
      h("legend", "Way of working"),
      h(
        "div.fields",
        h("label.field", "Strategy", h("select", { name: "strategy" }, strategies)),
        tick("approve_plan", "Ask me about the plan"),
        tick("web", "Allow the web"),
      ),
    ),
  ];
}

async function send(form, files, key, me) {
  const bytes = [...files.values()].reduce((sum, file) => sum + file.size, 0);
  if (bytes > me.max_body_mb * 2 ** 20) {
    throw new Error(
      `The files come to ${size(bytes)}, over the limit of ${me.max_body_mb} MiB. Remove some.`,
    );
  }
  const { goal, deliver, strategy, approve_plan, web } = form.elements;
  const fields = {
    goal: goal.value,
    deliver: deliver.value.split(",").flatMap((name) => name.trim() || []),
    budget: budgetOf(form),
    strategy: strategy.value,
    approve_plan: approve_plan.checked,
    web: web.checked,
  };
  const body = new FormData();
  body.append("goal", JSON.stringify(fields));
  for (const [name, file] of files) body.append("files", file, name);
  return (
    await request("goals", { method: "POST", body, headers: { "idempotency-key": key } })
  ).json();
}

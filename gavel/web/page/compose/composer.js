// The box in which a goal, a revision or a message is written, with its files and options.

import { afterOutage, post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { size } from "../shared/format.js";
import { Draft, keep } from "../shared/kept.js";
import { icon, problem, sendOnEnter } from "../shared/parts.js";
import { Inputs } from "./inputs.js";
import { chosen, countChosen, DEFAULTS, lasting, optionsView } from "./options.js";
import { dropped, picked } from "./picking.js";

export const boxOf = (goal) => `box ${goal}`;

export class Composer {
  #message = null;
  #isSending = false;
  #adding = 0;
  #showsOptions = false;
  #takesFiles = false;

  constructor(name, { me, signal, sidebar }, draw) {
    Object.assign(this, { me, signal, sidebar, draw });
    this.draft = new Draft(name, { text: "", picked: [], ...DEFAULTS }, () => this.#tell(null));
    this.inputs = new Inputs(this.draft);
    afterOutage(signal, () => this.#tell(null));
  }

  #tell(message) {
    this.#message = message;
    if (!this.signal.aborted) this.draw();
  }

  takeDrops(root) {
    const hasFiles = (event) => event.dataTransfer.types.includes("Files");
    root.ondragover = (event) => hasFiles(event) && event.preventDefault();
    root.ondragenter = (event) => root.classList.toggle("dropping", hasFiles(event));
    root.ondragleave = ({ relatedTarget }) =>
      root.contains(relatedTarget) || root.classList.remove("dropping");
    root.ondrop = (event) => {
      root.classList.remove("dropping");
      if (!hasFiles(event)) return;
      event.preventDefault();
      if (this.#takesFiles) this.#add(() => dropped(event.dataTransfer));
      else this.#tell("A message takes no files. Add them to a revision once the goal has ended.");
    };
  }

  async #add(find) {
    const mistakes = [];
    const note = (error) => mistakes.push(error.message);
    this.#adding += 1;
    this.#tell(null);
    try {
      for (const pick of await find()) await this.inputs.add(pick).catch(note);
    } catch (error) {
      note(error);
    }
    this.#adding -= 1;
    this.#tell([...new Set(mistakes)].join("\n"));
  }

  /** Starts a goal with these further fields, and goes to it. */
  async submit(more = {}) {
    const { inputs, draft, me } = this;
    if (inputs.lost.length) throw new Error(`Add ${inputs.lost[0]} again, or remove it.`);
    const bytes = inputs.files.reduce((sum, [, file]) => sum + file.size, 0);
    if (bytes > me.max_body_mb * 2 ** 20) {
      const limit = `the limit of ${me.max_body_mb} MiB`;
      throw new Error(`The files come to ${size(bytes)}, over ${limit}. Remove some.`);
    }
    if (inputs.picks.size && !inputs.files.length) {
      throw new Error("All that you added is left out. Send it anyway, or remove it.");
    }
    const body = new FormData();
    const fields = { goal: draft.fields.text, ...chosen(draft), ...inputs.fields, ...more };
    body.append("goal", JSON.stringify(fields));
    for (const [name, file] of inputs.files) body.append("files", file, name);
    await inputs.checkUnchanged();
    const goal = await post("goals", body, draft.fields.key).catch(async (error) => {
      await inputs.checkUnchanged();
      throw error;
    });
    keep(boxOf(goal.id), lasting(draft));
    inputs.clear();
    draft.clear();
    this.sidebar.refresh();
    if (!this.signal.aborted) location.hash = `#/goals/${goal.id}`;
  }

  async #send(send) {
    if (this.#isSending || this.#adding || !this.draft.fields.text.trim()) return;
    this.#isSending = true;
    this.#tell(null);
    const message = await send(this.draft.fields.text).then(
      () => null,
      (error) => error.message,
    );
    this.#isSending = false;
    this.#tell(message);
  }

  #picker(label, symbol, attributes) {
    const oninput = ({ target }) => {
      const files = [...target.files];
      target.value = "";
      this.#add(() => picked(files));
    };
    const input = h("input.unseen", {
      type: "file",
      "aria-label": `Add ${label}`,
      oninput,
      ...attributes,
    });
    return h("label.button.plain", icon(symbol), h("span", label), input);
  }

  #tools() {
    const toggle = {
      type: "button",
      "aria-expanded": this.#showsOptions,
      onclick: () => {
        this.#showsOptions = !this.#showsOptions;
        this.draw();
      },
    };
    const number = countChosen(this.draft);
    return [
      this.#picker("files", "file", { multiple: true }),
      this.#picker("folder", "folder", { webkitdirectory: true }),
      h("button.plain", toggle, icon("options"), "Options", number > 0 && h("span.badge", number)),
    ];
  }

  /** `send(text)` may throw. A message has a `note` in place of files and options. */
  view({ label, hint, action, send, note, isRevision = false }) {
    const { draft, inputs } = this;
    const isGoal = (this.#takesFiles = !note);
    const onsubmit = (event) => {
      event.preventDefault();
      this.#send(send);
    };
    const busy = (this.#isSending && "Sending…") || (this.#adding > 0 && "Reading…");
    const isReady = !busy && draft.fields.text.trim() !== "";
    return h(
      "form.composer",
      { onsubmit },
      problem(this.#message),
      h(
        "div.sheet",
        h("textarea", {
          ...draft.bound("text"),
          "aria-label": label,
          placeholder: hint,
          dir: "auto",
          onkeydown: sendOnEnter,
        }),
        h("div.stack", isGoal && inputs.view()),
        h(
          "div.spread",
          h("div.tools", isGoal ? this.#tools() : h("small", note)),
          h("button.primary", { "aria-disabled": !isReady }, busy || action),
        ),
        isGoal && this.#showsOptions && optionsView(draft, inputs, this.me, { isRevision }),
      ),
    );
  }
}

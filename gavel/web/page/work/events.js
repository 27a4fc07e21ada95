// What has happened to a goal, the newest first.

import { h } from "../shared/dom.js";
import { clock, whole } from "../shared/format.js";

const MAX_EVENTS = 500;

export class Events {
  #latest = [];
  #count = 0;

  add(event) {
    this.#count += 1;
    if (this.#latest.push(event) > MAX_EVENTS) this.#latest.shift();
  }

  view(page) {
    const row = ({ at, task, text }) =>
      h(
        "li",
        h("span.quiet", clock(at)),
        h(
          "span",
          task && h("button.link", { onclick: () => page.openTask(task) }, task),
          " ",
          text,
        ),
      );
    const cut = `The last ${MAX_EVENTS} of ${whole(this.#count)} events. gavel trace shows them all.`;
    return [
      h("ol.card.events", this.#latest.toReversed().map(row)),
      this.#count > MAX_EVENTS && h("p.quiet", cut),
    ];
  }
}

// The view in which a goal is written.

import { Composer } from "../compose/composer.js";
import { h, patch } from "../shared/dom.js";

export function showNewGoal(root, context) {
  const composer = new Composer("new goal", context, draw);

  function draw() {
    const form = composer.view({
      label: "Goal",
      hint: "Say what you want, in plain language, and add the files that it needs.",
      action: "Start",
      send: () => composer.submit(),
    });
    const lead = "Gavel plans the work, asks when something is unclear, and checks the result.";
    patch(root, h("div.page.welcome", h("h1", "What should be done?"), h("p.lead", lead), form));
  }

  composer.takeDrops(root);
  document.title = "New goal · Gavel";
  draw();
  root.querySelector("textarea").focus();
}

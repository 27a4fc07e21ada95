// Small pieces that several views share.

import { mayPass } from "./api.js";
import { h } from "./dom.js";
import { percent } from "./format.js";

const HUES = 6;
let models = [];

/** A model has one colour everywhere, by its place in the config. */
export const colourModels = (names) => (models = names);
export const hue = (name) => (models.includes(name) ? models.indexOf(name) % HUES : null);
export const model = (name) => name && h("span.model", { "data-hue": hue(name) }, name);

export const status = (name) => h("span.status", { "data-status": name }, name);
export const problem = (message) => message && h("p.notice.bad", { role: "alert" }, message);
export const empty = (title, hint) => h("div.empty", h("h3", title), h("p", hint));
export const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "mark.svg", alt: "" }), "Gavel");

export const list = (title, items) =>
  items.length > 0 &&
  h(
    "div.listing",
    h("h4", title),
    h(
      "ul",
      items.map((item) => h("li", item)),
    ),
  );

export const meter = (share) =>
  h("span.meter", h("span", { style: { width: percent(Math.min(share || 0, 1)) } }));

export const section = (title, aside, ...body) =>
  h("section", { "aria-label": title }, h("header.rule", h("h2", title), aside), body);

export const table = (heads, rows) =>
  h(
    "div.scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          heads.map((head) => h("th", { scope: "col" }, head)),
        ),
      ),
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );

/** A resource's view. What was read stays on show through an outage. */
export function loaded({ data, error }, view) {
  if (error && !(data && mayPass(error))) return problem(error.message);
  return data ? view(data) : h("p.loading", { role: "status" }, "Loading…");
}

/** The three totals of a budget. A field that is left empty keeps the total in `current`. */
export function budgetFields(current, limits) {
  const field = (name, label, min, step) =>
    h(
      "label.field",
      label,
      h("input", {
        name,
        type: "number",
        min,
        step,
        max: limits[`goal_${name}`],
        placeholder: current[name] ?? "no cap",
      }),
    );
  return [
    field("usd", "Dollars", 0, "any"),
    field("tokens", "Tokens", 1, 1),
    field("minutes", "Minutes", 0, "any"),
  ];
}

export function budgetOf(form) {
  const given = ["usd", "tokens", "minutes"].filter((name) => form.elements[name].value);
  return Object.fromEntries(given.map((name) => [name, form.elements[name].valueAsNumber]));
}

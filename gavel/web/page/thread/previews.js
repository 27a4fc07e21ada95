// Delivered files, each to look at and to download. Only pictures and text reach the document.

import { afterOutage, bytesAt, dataUrl, download, get, goalPath } from "../shared/api.js";
import { fixed, h } from "../shared/dom.js";
import { size, whole } from "../shared/format.js";
import { markdown } from "../shared/markdown.js";
import { icon, problem, scrolling } from "../shared/parts.js";

const PICTURES = {
  png: "image/png",
  jpg: "image/jpeg",
  jpeg: "image/jpeg",
  gif: "image/gif",
  webp: "image/webp",
  // In an img it runs no script and fetches nothing, and as a data URL it has no origin.
  svg: "image/svg+xml",
};
const SHOWN_AT_ONCE = [...Object.keys(PICTURES), "pdf", "csv", "tsv", "xlsx", "patch", "diff"];
const DOCUMENTS = ["docx", "pptx", "html", "htm"];
const MAX_PICTURE_BYTES = 20 * 2 ** 20;
const MAX_PATCH_BYTES = 200_000;
const LINES = [
  [/^(diff |index |--- |\+\+\+ )/, "span.head"],
  [/^@@/, "span.quiet"],
  [/^\+/, "ins"],
  [/^-/, "del"],
];

const suffixOf = (name) => name.split(".").pop().toLowerCase();
export const isWorthShowing = (name) => SHOWN_AT_ONCE.includes(suffixOf(name));

export class Previews {
  /** By route: `isOpen`, `data` once it is read, and a `message` if that or a download failed. */
  #states = new Map();

  constructor(id, page) {
    Object.assign(this, { id, page });
    afterOutage(page.signal, () => this.#states.forEach((state) => (state.message = null)));
  }

  async #try(state, action) {
    state.message = null;
    await action().catch((error) => (state.message = error.message));
    this.page.draw();
  }

  async #read({ name, bytes, path, isPatch }, page = 1) {
    if (isPatch) {
      const patch = await bytesAt(path);
      const text = await patch.slice(0, MAX_PATCH_BYTES).text();
      return { text, is_cut: patch.size > MAX_PATCH_BYTES };
    }
    if (!Object.hasOwn(PICTURES, suffixOf(name))) {
      const query = new URLSearchParams({ name, page });
      return get(`${goalPath(this.id, "preview")}?${query}`, this.page.signal);
    }
    if (bytes > MAX_PICTURE_BYTES)
      return { problem: `it is over the limit of ${size(MAX_PICTURE_BYTES)}` };
    const picture = await dataUrl(await bytesAt(path), PICTURES[suffixOf(name)]);
    const decoding = Object.assign(new Image(), { src: picture }).decode();
    return decoding.then(
      () => ({ picture }),
      () => ({ problem: "it is damaged, or is not what its name says" }),
    );
  }

  #load(state, action) {
    if (state.isReading) return;
    state.isReading = true;
    this.#try(state, () => action().finally(() => (state.isReading = false)));
  }

  /** `isPatch` is for the goal's changes, which are no file of it. */
  view({ name, bytes, isPatch = false, isOpen, mayOpen = true }) {
    const path = goalPath(this.id, ...(isPatch ? ["diff"] : ["files", ...name.split("/")]));
    const file = { name, bytes, path, isPatch };
    if (!this.#states.has(path)) this.#states.set(path, { isOpen });
    const state = this.#states.get(path);
    if (state.isOpen && !state.data && !state.message)
      this.#load(state, async () => (state.data = await this.#read(file)));
    const toggle = () => {
      Object.assign(state, { isOpen: !state.isOpen, message: null });
      this.page.paint();
    };
    const morePages = () =>
      this.#load(state, async () => {
        const { pages, problem } = await this.#read(file, state.data.pages.length + 1);
        if (problem) throw new Error(`The next pages cannot be shown: ${problem}.`);
        state.data = { ...state.data, pages: [...state.data.pages, ...pages] };
      });
    const title = [icon("file"), h("span", name), bytes !== undefined && h("small", size(bytes))];
    const save = {
      "aria-label": `Download ${name}`,
      title: "Download",
      onclick: () => this.#try(state, () => download(path, name)),
    };
    const { data } = state;
    return h(
      "div.file",
      { "data-key": path },
      h(
        "div.spread",
        mayOpen
          ? h("button.plain.title", { "aria-expanded": state.isOpen, onclick: toggle }, title)
          : h("span.title", title),
        h("button.plain", save, icon("download")),
      ),
      problem(state.message),
      state.isOpen &&
        (data
          ? h("div.preview", body(name, data), remark(name, data, morePages))
          : !state.message && h("p.loading", "Loading…")),
    );
  }
}

function body(name, data) {
  if (data.problem) return null;
  if (data.picture) return fixed([data], () => h("img", { src: data.picture, alt: name }));
  const page = (src, at) => fixed([src], () => h("img", { src, alt: `Page ${at + 1} of ${name}` }));
  if (data.pages?.length) return scrolling(h("div.pages", data.pages.map(page)));
  return fixed([data], () =>
    scrolling(data.sheets?.length ? data.sheets.map(sheet) : text(name, data)),
  );
}

function text(name, { text }) {
  const suffix = suffixOf(name);
  if (["md", ...DOCUMENTS].includes(suffix)) return markdown(text);
  if (!["patch", "diff"].includes(suffix)) return h("pre", text);
  const line = (text) => h(LINES.find(([start]) => start.test(text))?.[1] ?? "span", text || " ");
  return h("pre.patch", text.replace(/\n$/, "").split("\n").map(line));
}

function sheet({ name, rows: [head = [], ...rows] }) {
  const row = (tag) => (cells) =>
    h(
      "tr",
      cells.map((cell) => h(cell ? tag : "td", cell)),
    );
  return h(
    "table.cells",
    name && h("caption", name),
    h("thead", row("th")(head)),
    h("tbody", rows.map(row("td"))),
  );
}

function remark(name, { problem, is_cut, pages = [], page_count = 0 }, morePages) {
  if (problem) return h("p.facts", `It cannot be shown here: ${problem}.`);
  if (pages.length < page_count) {
    const more = h("button.link", { onclick: morePages }, "Show more pages");
    return h("p.facts", `${whole(pages.length)} of ${whole(page_count)} pages`, more);
  }
  if (is_cut) return h("p.facts", "This is a part of it. Download the file for the rest.");
  return (
    DOCUMENTS.includes(suffixOf(name)) && h("p.facts", "This is its text, without the layout.")
  );
}

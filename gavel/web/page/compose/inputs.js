// The files of a draft. The server says which must not be sent, and only the user overrules it.

import { dataUrl, post } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { count, size } from "../shared/format.js";
import { icon, some } from "../shared/parts.js";

const SCREENED_BYTES = 2 ** 20;
const MAX_SHOWN = 30;

/** By the name of their draft, for as long as the page is loaded. */
const allPicks = new Map();
export const forgetFiles = () => allPicks.clear();

/** Agents know a file by its name alone, so a second one of that name gets a number. */
function freeName(name, taken) {
  const [, stem, suffix] = name.match(/^(.+?)(\.[^.]*)?$/s);
  let free = name;
  for (let number = 2; taken.has(free); number++) free = `${stem}-${number}${suffix ?? ""}`;
  return free;
}

async function screening(names, shown) {
  const contents = Object.create(null);
  for (const [name, file] of shown) {
    const url = await dataUrl(file.slice(0, SCREENED_BYTES), "text/plain").catch(() => {
      throw new Error(`${name} cannot be read. Check that it is there, and add it again.`);
    });
    contents[name] = url.split(",")[1] ?? "";
  }
  return new Map(Object.entries(await post("screening", { names, contents })));
}

/**
 * Names come first, so that a file like .env never leaves the browser. The server searches a
 * folder's other files for keys when they arrive, but takes a single file as it is.
 */
async function skippedOf(files) {
  const names = [...files.keys()];
  const rules = [...files].filter(([name]) => name.endsWith("/.gitignore"));
  const skipped = await screening(names, rules);
  return skipped.size || names[0].includes("/") ? skipped : screening(names, files);
}

/** With a folder in place of its files, where none of them is kept. */
function gathered(skipped, files) {
  const foldersOf = (path) =>
    [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1));
  const used = new Set([...files.keys()].filter((path) => !skipped.has(path)).flatMap(foldersOf));
  const groups = Map.groupBy(
    skipped.keys(),
    (path) => foldersOf(path).find((folder) => !used.has(folder)) ?? path,
  );
  return [...groups].map(([name, paths]) => {
    const why = [...new Set(paths.map((path) => skipped.get(path)))].join(", ");
    return { name, paths, why };
  });
}

export class Inputs {
  /** `draft.fields.picked` remembers their names, since a reload loses the files themselves. */
  constructor(draft) {
    this.draft = draft;
    if (!allPicks.has(draft.name)) allPicks.set(draft.name, new Map());
    /** By name: `files` by path, the `skipped` groups of them, and the paths `given` anyway. */
    this.picks = allPicks.get(draft.name);
  }

  #changed(gone) {
    const names = new Set([...this.draft.fields.picked, ...this.picks.keys()]);
    this.draft.set({ picked: [...names].filter((name) => name !== gone) });
  }

  async add({ name: wanted, files: found }) {
    const named = (name) => new Map(found.map(([path, file]) => [name + path.normalize(), file]));
    // Under its own name, which may be what gives it away.
    const own = wanted.normalize();
    const reasons = [...(await skippedOf(named(own)))];
    const name = freeName(own, this.picks);
    const files = named(name);
    const skipped = new Map(reasons.map(([path, why]) => [name + path.slice(own.length), why]));
    const given = new Set(files.has(name) && !skipped.size ? [name] : []);
    const renamed = name !== own && own;
    this.picks.set(name, { files, skipped: gathered(skipped, files), given, renamed });
    this.#changed();
  }

  remove(name) {
    this.picks.delete(name);
    this.#changed(name);
  }

  #sendAnyway(pick, group) {
    pick.skipped = pick.skipped.filter((other) => other !== group);
    for (const path of group.paths) pick.given.add(path);
    this.#changed();
  }

  #sent({ files, skipped }) {
    const left = new Set(skipped.flatMap((group) => group.paths));
    return [...files].filter(([path]) => !left.has(path));
  }

  get files() {
    return [...this.picks.values()].flatMap((pick) => this.#sent(pick));
  }

  get lost() {
    return this.draft.fields.picked.filter((name) => !this.picks.has(name));
  }

  /** What a submission says of them. */
  get fields() {
    const picks = [...this.picks.values()];
    const groups = picks.flatMap((pick) => pick.skipped);
    return {
      given: picks.flatMap((pick) => [...pick.given]),
      skipped: Object.fromEntries(groups.map(({ name, why }) => [name, why.slice(0, 200)])),
    };
  }

  /** A browser refuses to read a file that is no longer as it was when it was picked. */
  async checkUnchanged() {
    for (const [name, pick] of this.picks) {
      for (const [path, file] of this.#sent(pick)) {
        try {
          await (file.size ? file.slice(0, 1) : file).arrayBuffer();
        } catch {
          this.picks.delete(name);
          throw new Error(`${path} has changed or gone since you added it. Add ${name} again.`);
        }
      }
    }
  }

  clear() {
    this.picks.clear();
  }

  view() {
    const button = (selector, label, onclick, ...body) =>
      h(selector, { type: "button", "aria-label": label, onclick }, body);
    const remove = (name) =>
      button("button.plain", `Remove ${name}`, () => this.remove(name), icon("cross"));
    const chip = ([name, pick]) => {
      const [sent, isFile] = [this.#sent(pick), pick.files.has(name)];
      const amount = isFile ? size(pick.files.get(name).size) : count(sent.length, "file");
      return h(
        sent.length ? "span.chip" : "span.chip.struck",
        { "data-key": name },
        icon(isFile ? "file" : "folder"),
        h("span", name),
        h("small", pick.renamed ? `another ${pick.renamed}` : amount),
        remove(name),
      );
    };
    const lost = (name) =>
      h("span.chip.lost", h("span", name), h("small", "add it again"), remove(name));
    const skipped = [...this.picks.values()].flatMap((pick) =>
      pick.skipped.map((group) => [pick, group]),
    );
    const row = ([pick, group]) =>
      h(
        "div.spread",
        { "data-key": group.name },
        h("span", h("code", group.name), ` is left out: ${group.why}.`),
        button(
          "button.link",
          `Send anyway: ${group.name}`,
          () => this.#sendAnyway(pick, group),
          "Send anyway",
        ),
      );
    return [
      this.picks.size + this.lost.length > 0 &&
        h("div.chips", [...this.picks].map(chip), this.lost.map(lost)),
      skipped.length > 0 &&
        h(
          "div.notice.warn.skipped",
          { role: "status" },
          some(skipped, MAX_SHOWN, row),
          h("small", "What you send is stored with the goal, and models may read it."),
        ),
    ];
  }
}

// What the browser keeps across reloads: the token, drafts, and each goal's chosen tab.

const PREFIX = "gavel ";
export const TOKEN = `${PREFIX}token`;
const MAX_ENTRIES = 200;

let storage = sessionStorage;
/** By name, the latest last. They are one user's, and still serve where the storage is full. */
let entries = new Map();
let shelf = null;

function write(key, text) {
  try {
    storage.setItem(key, text);
  } catch (error) {
    if (error.name !== "QuotaExceededError") throw error;
  }
}

export function keptToken() {
  storage = sessionStorage.getItem(TOKEN) ? sessionStorage : localStorage;
  return storage.getItem(TOKEN);
}

/** Nothing outlasts the tab, unless its user has asked to stay signed in. */
export function keepToken(token) {
  sessionStorage.removeItem(TOKEN);
  storage = localStorage.getItem(TOKEN) === token ? localStorage : sessionStorage;
  write(TOKEN, token);
}

export const isStaying = () => storage === localStorage;

/** Moves the token and the drafts to the browser's storage, or back to the tab's. */
export function stay(isWanted) {
  const moved = [TOKEN, shelf].map((key) => [key, storage.getItem(key)]);
  for (const [key] of moved) storage.removeItem(key);
  storage = isWanted ? localStorage : sessionStorage;
  for (const [key, text] of moved) if (text !== null) write(key, text);
}

export const forgetToken = () => storage.removeItem(TOKEN);

export function forgetEverything() {
  for (const each of [localStorage, sessionStorage])
    for (const key of Object.keys(each)) if (key.startsWith(PREFIX)) each.removeItem(key);
  entries = new Map();
}

const stored = () => new Map(JSON.parse(storage.getItem(shelf)));

export function keepFor({ name, project }) {
  shelf = `${PREFIX}drafts ${JSON.stringify([name, project])}`;
  entries = stored();
}

const recall = (name) => entries.get(name);

/** `undefined` removes it. */
export function keep(name, value) {
  // Another tab may have written since.
  const all = stored();
  for (const each of [entries, all]) {
    each.delete(name);
    if (value !== undefined) each.set(name, value);
  }
  write(shelf, JSON.stringify([...all].slice(-MAX_ENTRIES)));
}

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** The fields of a form, kept as they are typed. */
export class Draft {
  #ownEntries = entries;

  constructor(name, blank, changed) {
    Object.assign(this, { name, blank, changed });
    this.fields = { ...blank, key: newKey(), ...recall(name) };
  }

  /** `key` lasts until a change, so that sending again after a lost reply makes no second goal. */
  set(fields) {
    this.fields = { ...this.fields, ...fields, key: newKey() };
    this.#keep(this.fields);
    this.changed();
  }

  clear() {
    this.fields = { ...this.blank, key: newKey() };
    this.#keep(undefined);
  }

  /** An upload may end after its user has signed out, or another in. */
  #keep(fields) {
    if (this.#ownEntries === entries) keep(this.name, fields);
  }

  /** The attributes of the control that edits one field. */
  bound(name) {
    const state = typeof this.fields[name] === "boolean" ? "checked" : "value";
    return {
      [state]: this.fields[name],
      oninput: ({ target }) => this.set({ [name]: target[state] }),
    };
  }
}

export const goalLink = (id) => ["#/goals", id, recall(`tab ${id}`)].filter(Boolean).join("/");

// What a user has picked or dropped, as `{name, files}`: a file, or a folder with its files by path.

import { whole } from "../shared/format.js";

const MAX_ENTRIES = 100_000;

const loose = (file) => ({ name: file.name, files: [["", file]] });

function bounded(name, count) {
  if (count <= MAX_ENTRIES) return;
  const limit = `the limit of ${whole(MAX_ENTRIES)} files and folders`;
  throw new Error(`${name} is over ${limit}. Add only the folders that the goal needs.`);
}

export function picked(files) {
  const folders = Map.groupBy(files, (file) => file.webkitRelativePath.split("/")[0]);
  return [...folders].flatMap(([name, own]) => {
    if (!name) return own.map(loose);
    bounded(name, own.length);
    return { name, files: own.map((file) => [file.webkitRelativePath.slice(name.length), file]) };
  });
}

/** Call it during the event, after which the items are gone. */
export function dropped({ items }) {
  const each = (item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? walked(entry) : loose(item.getAsFile());
  };
  return Promise.all([...items].filter(({ kind }) => kind === "file").map(each));
}

async function walked(root) {
  const [files, pending] = [[], [root]];
  const asked = (entry, method) =>
    new Promise((resolve, reject) =>
      method(resolve, () =>
        reject(new Error(`${entry.fullPath.slice(1)} cannot be read. Check its permissions.`)),
      ),
    );
  for (const entry of pending) {
    if (entry.isFile) {
      const file = await asked(entry, entry.file.bind(entry));
      files.push([entry.fullPath.slice(root.fullPath.length), file]);
      continue;
    }
    const reader = entry.createReader();
    // A reader gives a hundred entries at a time.
    for (let more; (more = await asked(entry, reader.readEntries.bind(reader))).length;) {
      bounded(root.name, pending.push(...more));
    }
  }
  if (!files.length) throw new Error(`The folder ${root.name} is empty. Add one that has files.`);
  return { name: root.name, files };
}

// The server words its messages for a terminal too. Here they get the names that the page uses.

const FIELDS = {
  goal: "The goal",
  deliver: "Files to deliver",
  checks: "Checks",
  for_each: "Repeat for each",
  budget: "Budget",
  message: "The message",
  answer: "The answer",
  reason: "The reason",
  do: "Instruction",
  model: "Model",
};
const BUDGETS = { usd: "dollars", tokens: "tokens", minutes: "minutes" };
const FIELD = new RegExp(
  String.raw`^(?:goal: |fork: |body\.)?(${Object.keys(FIELDS).join("|")})(?:\[\d+\]|\.\w+)*: `,
  "gm",
);
const OPTIONS_NEEDED = / The next steps need(?: --budget-\w+ [\d.]+)+/;
const OPTION = /(a larger )?--budget-(usd|tokens|minutes)/g;
// A provider's JSON or HTML, or a traceback.
const TECHNICAL = /:?\s*(?:\{\s*["'].*\}|<(?:!doctype|html).*>|Traceback \(most recent.*)/is;
const FIRST_SENTENCE = /^.{1,300}?[.?!](?=\s)|^.{1,300}/s;
const MAX_GIST_CHARS = 1000;

/** `[gist, details]`. The details are the whole text, if the gist is not. */
export function worded(message, maxChars = MAX_GIST_CHARS) {
  const text = message
    .replace(FIELD, (_, name) => `${FIELDS[name]}: `)
    .replace(OPTIONS_NEEDED, "")
    .replace(OPTION, (_, larger, name) => `a ${larger ? "larger " : ""}budget in ${BUDGETS[name]}`);
  const plain = text.replace(TECHNICAL, "") || "Something went wrong.";
  const gist = plain.length > maxChars ? FIRST_SENTENCE.exec(plain)[0] : plain;
  return [gist, gist !== text && text];
}

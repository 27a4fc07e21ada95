// Numbers, money and times in words.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const CENTS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const whole = (number) => number.toLocaleString("en");
export const compact = (number) => COMPACT.format(number);
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(3)}%`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const clock = (at) => new Date(1000 * at).toLocaleTimeString([], { hour12: false });

export function usd(amount) {
  if (amount == null) return "no price";
  const small = SMALL.format(amount);
  return `$${amount < 0.1 && small.length > 4 ? small : CENTS.format(amount)}`;
}

export function cost({ spent_usd, tokens }) {
  return joined(spent_usd != null && usd(spent_usd), `${compact(tokens)} tokens`);
}

/** The cost of whatever has `spent`, such as a task, an attempt, an award or a step. */
export const costOf = ({ spent }) =>
  cost({ spent_usd: spent.priced ? spent.usd : null, tokens: spent.tokens });

export function duration(seconds) {
  if (seconds < 9.95) return `${Number(seconds.toFixed(seconds < 1 ? 2 : 1))} s`;
  const all = Math.round(seconds);
  if (all < 60) return `${all} s`;
  const [large, small, units] =
    all < 3600
      ? [Math.floor(all / 60), all % 60, ["min", "s"]]
      : [Math.floor(all / 3600), Math.floor((all % 3600) / 60), ["h", "min"]];
  return `${large} ${units[0]}${small ? ` ${small} ${units[1]}` : ""}`;
}

export function when(at, withTime = false) {
  const date = new Date(1000 * at);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], {
    dateStyle: today ? undefined : "medium",
    timeStyle: today || withTime ? "short" : undefined,
  });
}

export function size(bytes) {
  if (bytes < 1024) return count(bytes, "byte");
  return bytes < 2 ** 20 ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// Who worked when: a row for each agent, and a bar for each award.

import { h } from "../shared/dom.js";
import { costOf, duration, joined, percent, whole } from "../shared/format.js";
import { hue, model, section } from "../shared/parts.js";

const MAX_BARS = 2000;
// A night spent waiting for an approval would leave the work too thin to see.
const MAX_IDLE_SECONDS = 0.5;
const LANE_PX = 24;
const MIN_LANE_PX = 3;
const ROW_PX = 144;
const TICK_SECONDS = [
  0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600,
];
const MAX_TICKS = 6;

export function timelineView({ tasks }, page) {
  const awards = tasks.flatMap(awardsOf).sort((a, b) => a.at - b.at);
  if (!awards.length) return null;
  const { bars, seconds } = placed(awards.slice(-MAX_BARS), page.workedUntil);
  const step = TICK_SECONDS.find((step) => seconds / step <= MAX_TICKS) ?? seconds / MAX_TICKS;
  const ticks = Array.from(
    { length: Math.ceil((0.95 * seconds) / step) },
    (_, index) => index * step,
  );
  const models = [...new Set(awards.map((award) => award.model))].sort();
  const rows = [...Map.groupBy(bars, ({ award }) => award.agent)];
  return section(
    "Timeline",
    h(
      "div.legend",
      models.map(model),
      awards.some(isRejected) && h("span.model.rejected", "rejected"),
    ),
    h(
      "div.card.timeline",
      { style: { "--tick": percent(step / seconds) } },
      rows.map(([agent, own]) => row(agent, own, seconds, page)),
      h("small", "working time"),
      h(
        "div.axis",
        ticks.map((at) => h("small", { style: { left: percent(at / seconds) } }, duration(at))),
      ),
    ),
    awards.length > MAX_BARS &&
      h("p.quiet", `The last ${whole(MAX_BARS)} of ${whole(awards.length)} awards.`),
  );
}

const awardsOf = (task) =>
  task.attempts.flatMap(({ awards, phase }) =>
    awards.map((award) => ({ ...award, phase, task: task.id })),
  );

const isRejected = (award) => award.phase === "rejected" || award.outcome === "failed";

function placed(awards, workedUntil) {
  let origin = awards[0].at;
  let busyUntil = origin;
  const bars = awards.map((award) => {
    const end = Math.max(award.ended_at ?? workedUntil, award.at);
    origin += Math.max(award.at - busyUntil - MAX_IDLE_SECONDS, 0);
    busyUntil = Math.max(busyUntil, end);
    return { award, start: award.at - origin, end: end - origin };
  });
  return { bars, seconds: Math.max(busyUntil - origin, TICK_SECONDS[0]) };
}

function row(agent, bars, seconds, page) {
  const ends = [];
  const lanes = bars.map(({ start, end }) => {
    const free = ends.findIndex((last) => last <= start);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = end;
    return lane;
  });
  const lanePx = Math.max(Math.min(LANE_PX, Math.floor(ROW_PX / ends.length)), MIN_LANE_PX);
  const bar = ({ award, start, end }, index) =>
    h(
      isRejected(award)
        ? "button.bar.rejected"
        : award.ended_at === null
          ? "button.bar.open"
          : "button.bar",
      {
        // The keyboard reaches the same tasks through the graph.
        tabindex: -1,
        "data-hue": hue(award.model),
        "aria-current": page.panel?.task === award.task,
        title: joined(award.task, award.model, award.phase, duration(end - start), costOf(award)),
        style: {
          left: percent(start / seconds),
          width: percent((end - start) / seconds),
          "--lane": lanes[index],
        },
        onclick: () => page.openTask(award.task),
      },
      lanePx === LANE_PX && end - start > seconds / 20 && award.task,
    );
  return [
    h("span.agent", { title: agent }, agent),
    h(
      "div.track",
      { style: { "--lanes": ends.length, "--lane-height": `${lanePx}px` } },
      bars.map(bar),
    ),
  ];
}

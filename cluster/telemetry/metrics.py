"""Every metric that Gavel exports, and the sheet on which a node counts.

Label values are names from the config or from code, never an id, or a user's or a model's text.
"""

import secrets
from bisect import bisect_left
from collections import defaultdict
from functools import partial
from typing import Literal, NamedTuple, get_args

from gavel.protocols import subjects
from gavel.protocols.codec import Codec, Wire
from gavel.protocols.ports import Bus

STALLED_SECONDS = 600.0

Labels = tuple[str, ...]
Kind = Literal["counter", "gauge", "histogram"]


class Metric(NamedTuple):
    kind: Kind
    name: str
    labels: Labels
    help: str
    buckets: tuple[float, ...] = ()


METRICS: dict[str, Metric] = {}


def _define(kind: Kind, name: str, labels: str, help: str, *buckets: float) -> Metric:
    metric = METRICS[name] = Metric(kind, name, tuple(labels.split()), help, buckets)
    return metric


_counter, _gauge, _histogram = (partial(_define, kind) for kind in get_args(Kind))

AUCTIONS = _counter("gavel_auctions_total", "skill", "Calls for bids. One may award many tasks.")
BIDS = _counter("gavel_bids_total", "specialist model skill", "Bids weighed for an award.")
WINS = _counter("gavel_wins_total", "specialist model skill", "Awards won.")
TIME_TO_AWARD = _histogram(
    "gavel_time_to_award_seconds",
    "skill",
    "From an attempt being queued to its award.",
    *(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600),
)
ATTEMPTS = _counter(
    "gavel_attempts_total",
    "specialist model skill outcome",
    "Attempts judged. The outcome is success, failure or unverified.",
)
SPEND = _counter("gavel_spend_usd_total", "specialist model skill", "Dollars spent, where priced.")
TOKENS = _counter("gavel_tokens_total", "specialist model skill", "Tokens spent.")
ESCALATIONS = _counter(
    "gavel_escalations_total", "skill", "Rejected work that went on to another bidder."
)
CHECK_FAILURES = _counter(
    "gavel_check_failures_total",
    "specialist model by",
    "Attempts rejected, by checks or by critic.",
)
HANDOVERS = _counter(
    "gavel_handovers_total", "specialist", "Awards taken from an agent that fell silent."
)
ROLLBACKS = _counter("gavel_rollbacks_total", "", "Damaged boards rolled back to a checkpoint.")
REPAIRS = _counter("gavel_repairs_total", "by", "Damaged boards mended, by quorum or by journal.")
GOALS_STARTED = _counter("gavel_goals_started_total", "", "Goals taken up.")
GOALS_STOPPED = _counter(
    "gavel_goals_stopped_total",
    "status",
    "Goals that came to rest as done, partial, failed, paused or cancelled.",
)
MODEL_CALL = _histogram(
    "gavel_model_call_seconds",
    "model",
    "Requests to a model, failed ones included.",
    *(0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320),
)
MODEL_ERRORS = _counter(
    "gavel_model_errors_total",
    "model kind",
    "Requests that brought no reply, by the kind of fault.",
)
PROVIDER_WAIT = _counter(
    "gavel_provider_wait_seconds_total",
    "model",
    "Time that attempts waited for a model to recover.",
)
PROMPT_TOKENS = _counter(
    "gavel_prompt_tokens_total", "model cache", "Tokens of prompts, by cache: hit or miss."
)
CACHE_SAVING = _counter(
    "gavel_cache_saving_usd_total", "model", "Dollars that providers' caches took off the bill."
)
ALONE = _counter(
    "gavel_alone_usd_total", "model", "An estimate of what all work would cost on this model alone."
)
TOOL_CALLS = _counter(
    "gavel_tool_calls_total",
    "specialist tool outcome",
    "Runs of a tool. The outcome is ok, failed or unknown.",
)
TOOL_CALL = _histogram(
    "gavel_tool_call_seconds",
    "specialist tool",
    "Runs of a tool, failed ones included.",
    *(0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 120, 600),
)
GOAL_TIME = _counter(
    "gavel_goal_seconds_total", "use", "The time of goals that have ended, by what it went on."
)
CLAIMS = _counter(
    "gavel_claims_total",
    "specialist model verdict",
    "Claims in judged attempts: supported, unsupported or unjudged.",
)
TURN = _histogram(
    "gavel_turn_seconds",
    "",
    "The coordinator's turns that stored something, from deciding to having stored it.",
    *(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
REFUSED_RELOADS = _counter(
    "gavel_refused_reloads_total", "", "Changes to the config or a plugin that did not load."
)

WAITING_TASKS = _gauge("gavel_waiting_tasks", "skill", "Tasks that are ready and have no award.")
BIDDERS = _gauge("gavel_bidders", "skill", "Live pairs of a specialist and a model.")
AGENTS = _gauge("gavel_agents", "specialist", "Live agents, draining ones included.")
SLOTS = _gauge("gavel_slots", "specialist", "Tasks that its live agents can run at once.")
BUSY_SLOTS = _gauge("gavel_busy_slots", "specialist", "Awards that its live agents hold.")
UTILISATION = _gauge("gavel_utilisation_ratio", "specialist", "Busy slots over slots.")
GOALS = _gauge("gavel_goals", "status", "Stored goals, by status: running, paused, done and so on.")
STALLED_GOALS = _gauge(
    "gavel_stalled_goals",
    "",
    f"Running goals with no award made, topped up or closed for {STALLED_SECONDS:g} seconds, "
    "without those that wait in line behind others.",
)
ABSENT = _gauge("gavel_specialist_absent", "specialist", "1 while it cannot start.")
OPEN_QUESTIONS = _gauge("gavel_open_questions", "", "Questions that wait for a person.")
USER_SPEND = _gauge("gavel_user_day_spend_usd", "user", "Dollars spent since 00:00 UTC.")
USER_CAP = _gauge("gavel_user_day_cap_usd", "user", "The daily limit in dollars, if there is one.")
USER_CAP_USED = _gauge(
    "gavel_user_day_cap_used_ratio", "user", "The share spent of the nearer daily limit, if any."
)
CAP_USED = _gauge(
    "gavel_day_cap_used_ratio", "", "The same for all users together, or 0 with no such limit."
)
COORDINATORS = _gauge("gavel_coordinators", "role", "Live coordinators: leader or standby.")


class Sample(NamedTuple):
    name: str
    labels: Labels
    value: float
    part: int = 0
    """Of a histogram: the bucket's index, with the sum after the last."""


class Reading(Wire):
    """One node's answer to a scrape. Its counts run from its start."""

    node: str
    age_seconds: float
    counts: tuple[Sample, ...]
    gauges: tuple[Sample, ...] = ()
    last: bool = False
    """The node is leaving."""


READING: Codec[Reading] = Codec(Reading)


def count_refused_reload(bus: Bus) -> None:
    """For a process that answers no scrapes: it reports as a node that counts once and leaves."""
    counts = (Sample(REFUSED_RELOADS.name, (), 1),)
    reading = Reading(node=secrets.token_hex(8), age_seconds=0, counts=counts, last=True)
    bus.publish(subjects.READINGS, READING.encode(reading))


class Sheet:
    """A node's counts. Adding to one is a dictionary update, so the hot path may do it."""

    def __init__(self) -> None:
        self._counts: defaultdict[tuple[str, Labels, int], float] = defaultdict(float)

    def add(self, metric: Metric, *labels: str, amount: float = 1) -> None:
        self._counts[metric.name, labels, 0] += amount

    def observe(self, metric: Metric, *labels: str, value: float) -> None:
        self._counts[metric.name, labels, bisect_left(metric.buckets, value)] += 1
        self._counts[metric.name, labels, len(metric.buckets) + 1] += value

    def declare(self, metric: Metric, *labels: str) -> None:
        """Export it at zero, since `rate()` misses the first step of a series that starts at 1."""
        self.add(metric, *labels, amount=0)

    def samples(self) -> tuple[Sample, ...]:
        counts = self._counts.items()
        return tuple(Sample(name, labels, value, part) for (name, labels, part), value in counts)

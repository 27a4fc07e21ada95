"""The first plan, later plans, splits and delegations: how a goal's graph grows."""

from collections.abc import Sequence

from pydantic import ValidationError

from gavel.coordinator.briefs import jobs_left, may_replan
from gavel.coordinator.deliverable import work_tasks
from gavel.coordinator.goal import Goal, refusal
from gavel.coordinator.market.roster import Roster
from gavel.coordinator.state import GoalState
from gavel.coordinator.tasks import Attempt, Task
from gavel.protocols import limits
from gavel.protocols.award import Delegating, Question
from gavel.protocols.commands import Submit
from gavel.protocols.events import Added, Asked, Delegated, Divided, Finished, Opened, Planned
from gavel.protocols.goal import TaskSpec
from gavel.protocols.plan import Plan, defects

_MAX_DESCRIBED_TASKS = 2 * limits.MAX_PLANNED_TASKS
_JOIN = "Give the goal's result, from the answers of the earlier tasks."


def begin(goal: Goal, submit: Submit) -> None:
    tasks = submit.spec.tasks
    if tasks and (found := defects(tasks, None)):
        for event in refusal(submit, f"The tasks are not valid: {'; '.join(found)}."):
            goal.emit(event)
        return
    goal.emit(Opened(submit=submit))
    if tasks is None:
        goal.emit(Added(task="@plan", role="plan"))
    else:
        _ask_approval(goal, tasks)


def read_plan(goal: Goal, answer: str, roster: Roster) -> tuple[list[TaskSpec], list[str]]:
    """A planner's tasks, under ids that are free, and the plan's defects."""
    try:
        specs = [step.spec() for step in Plan.model_validate_json(answer).tasks]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        return [], [f"the plan is not JSON of the given schema: {place} {first['msg']}"]
    if len(specs) > limits.MAX_PLANNED_TASKS:
        return [], [f"the plan has more than the limit of {limits.MAX_PLANNED_TASKS} tasks"]
    tasks = goal.state.tasks
    usable = {t.id for t in work_tasks(goal.state) if t.is_usable or t.status == "running"}
    ids = {spec.id for spec in specs}
    if found := defects(specs, roster.work_skills(goal.barred), usable - ids):
        return [], found
    renamed = {id: _free_id(goal, id, ids) for id in sorted(ids) if id in tasks}
    return [_rename(spec, renamed) for spec in specs], []


def _free_id(goal: Goal, wanted: str, taken: set[str]) -> str:
    # An id is stripped when it is read back from the journal, and must come back the same.
    stem = wanted[:190].rstrip()
    id, suffix = stem, 1
    while id in goal.state.tasks or id in taken:
        suffix += 1
        id = f"{stem}-{suffix}"
    taken.add(id)
    return id


def _rename(spec: TaskSpec, ids: dict[str, str], also_needs: Sequence[str] = ()) -> TaskSpec:
    needs = (*also_needs, *(ids.get(need, need) for need in spec.needs))
    return spec.model_copy(update={"id": ids.get(spec.id, spec.id), "needs": needs})


def adopt_plan(goal: Goal, specs: list[TaskSpec], roster: Roster) -> None:
    """The new tasks replace those that have not started. Finished and running work is kept."""
    state = goal.state
    _skip_waiting(goal, "replaced by a new plan")
    kept = [
        task.id
        for task in state.finals.values()
        if task.status in ("done", "running") and not task.objections and state.gate is None
    ]
    if state.submit.repository:
        specs = _on_earlier_changes(state, specs, kept)
    needed = {need for spec in specs for need in spec.needs}
    # The planner did not know of these, so they stand between the goal and `done` until one does.
    unforeseen = list(state.unplanned_failures)
    ids = (*kept, *(task.id for task in unforeseen), *(spec.id for spec in specs))
    finals = tuple(id for id in ids if id not in needed)
    if state.spec.output and len(finals) > 1 and not unforeseen:
        # Code joins texts, but only a model can make one value of several.
        id = _free_id(goal, "result", {spec.id for spec in specs})
        skill = "write" if "write" in roster.work_skills(goal.barred) else specs[-1].skill
        specs, finals = [*specs, TaskSpec(id=id, skill=skill, do=_JOIN, needs=finals)], (id,)
    goal.emit(Planned(tasks=tuple(specs), finals=finals))
    for task in unforeseen[:1]:
        replan(goal, f"task {task.id} failed: {task.reason}")
    _ask_approval(goal, specs)


def _skip_waiting(goal: Goal, reason: str) -> None:
    for task in work_tasks(goal.state):
        if task.status == "waiting" and not task.caller:
            goal.emit(Finished(task=task.id, status="skipped", reason=reason))


def _on_earlier_changes(state: GoalState, specs: list[TaskSpec], kept: list[str]) -> list[TaskSpec]:
    """The planner plans only what is left, and a task that nothing needs is not in the patch."""
    needed = {need for spec in specs for need in spec.needs}

    def stands(task: Task) -> bool:
        return task.status in ("done", "running") or task.id in needed

    stranded = [
        task.id
        for task in work_tasks(state)
        if stands(task) and not task.caller and task.id not in (*needed, *kept)
        if not any(dependent.role == "work" and stands(dependent) for dependent in task.dependents)
        if task.status == "running" or (task.delivered and task.delivered.product.versions)
    ]
    new = {spec.id for spec in specs}
    return [_rename(spec, {}, stranded) if new.isdisjoint(spec.needs) else spec for spec in specs]


def _ask_approval(goal: Goal, specs: Sequence[TaskSpec]) -> None:
    if goal.state.spec.approve_plan:
        lines = [f"  {spec.id} ({spec.skill}): {spec.do}" for spec in specs]
        rows = f" for {batch.count:,} rows" if (batch := goal.state.submit.batch) else ""
        text = "\n".join((f"Go ahead with this plan{rows}?", *lines[: limits.MAX_PLANNED_TASKS]))
        key = f"plan{goal.state.plans_made}"
        goal.emit(Asked(question=Question(key=key, why="plan", text=text, asked_at=goal.now)))


def replan(goal: Goal, reason: str) -> None:
    """Ask for a new plan, if the goal may have one and none is on its way."""
    if may_replan(goal.state) and not goal.state.is_planning:
        _plan_again(goal, reason)


def send_back(goal: Goal, reason: str) -> None:
    """The denied tasks never run, also if no new plan can be drawn."""
    _plan_again(goal, f"the user denied it, and said: {reason}")
    _skip_waiting(goal, "the user denied the plan")


def _plan_again(goal: Goal, reason: str) -> None:
    state = goal.state
    lines = [_describe(task) for task in work_tasks(state) if task.status != "skipped"]
    if (older := len(lines) - _MAX_DESCRIBED_TASKS) > 0:
        lines[:older] = [f"{older} of the {len(lines)} tasks are older than these, and not listed."]
    account = "\n".join((f"The plan must change: {reason}", *lines))
    goal.emit(Added(task=f"@plan{len(state.replans) + 2}", role="plan", do=account, reason=reason))


def _describe(task: Task) -> str:
    line = f"- {task.id} ({task.skill}: {task.do})"
    if task.status == "done":
        return f"{line} is done, and new tasks may need it."
    if task.status == "failed":
        mendable = " A new task may need it, to mend it." if task.is_usable else ""
        return f"{line} failed: {task.reason}{mendable}"
    if task.status == "running":
        return f"{line} is running, and new tasks may need it."
    return f"{line} has not started, and the new plan replaces it."


def divide(goal: Goal, task: Task, parts: Sequence[TaskSpec]) -> None:
    taken: set[str] = set()
    ids = {part.id: _free_id(goal, f"{task.id}.{part.id}", taken) for part in parts}
    needs = [need.id for need in task.needs]
    goal.emit(Divided(task=task.id, parts=tuple(_rename(part, ids, needs) for part in parts)))


def delegate(goal: Goal, attempt: Attempt, wanted: Delegating) -> None:
    """Jobs past the limits are left out. The caller asks for them again, and is then refused."""
    task, taken = attempt.task, set[str]()
    made = sum(len(each.jobs) for each in task.attempts)
    new = [job for job in wanted.jobs if job.id not in attempt.jobs]
    jobs = {
        job.id: TaskSpec(
            id=_free_id(goal, f"{task.id}.{job.skill}{number}", taken), skill=job.skill, do=job.do
        )
        for number, job in enumerate(new[: jobs_left(goal.state, attempt)], made + 1)
    }
    goal.emit(
        Delegated(
            task=task.id,
            attempt=attempt.index,
            jobs=jobs,
            base=wanted.base,
            has_strayed=wanted.has_strayed,
        )
    )

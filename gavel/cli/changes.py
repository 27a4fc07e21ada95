"""`gavel diff` and `gavel apply`."""

import shlex
from base64 import b64encode

from gavel.agents.workspace.patches import stat_of
from gavel.cli.ending import command_line, say_warnings
from gavel.cli.figures import counted, some
from gavel.cli.invocation import Invocation
from gavel.cli.output import FAILED, PAUSED
from gavel.client.applying.apply import apply as apply_changes
from gavel.views.applied import ConflictError
from gavel.views.result import ENDED


async def diff(call: Invocation) -> int:
    id, output = call.args.id, call.output
    async with call.session(id) as session:
        goal = await session.status(id)
        patch = await session.diff(id)
    if output.as_json:
        text = patch.decode(errors="replace")
        exact = None if text.encode() == patch else b64encode(patch).decode()
        said = {"id": id, "status": goal.status, "patch": text, "patch_base64": exact}
        output.report(said | {"stat": stat_of(patch)._asdict()}, "")
    else:
        output.report_exactly(patch)
    if goal.status not in ENDED:
        output.note(f"Goal {id} is {goal.status}, so this is not all that it will change.")
        return PAUSED
    if not patch:
        output.note(f"Goal {id} changed nothing.")
    elif goal.status != "done":
        output.note(f"Warning: goal {id} is {goal.status}, so these changes have not passed.")
    return 0


async def apply(call: Invocation) -> int:
    args, output = call.args, call.output
    async with call.session(args.id) as session:
        try:
            done = await apply_changes(
                session, args.id, args.repo, branch=args.branch, force=args.force
            )
        except ConflictError as error:
            conflicts = [conflict.model_dump() for conflict in error.conflicts]
            output.error(str(error), id=args.id, conflicts=conflicts)
            if not args.branch:
                name = f"gavel/{args.id}"
                words = f"apply {args.id} --branch {name}{' --force' * args.force}"
                output.note(f"To let git merge them: {command_line(call, words)}")
                output.note(f"Then commit your own changes, and: git merge {name}")
            return FAILED
    files = counted(len(done.written) + len(done.deleted), "file")
    if done.commit:
        lines = [f"Committed {files} to the new branch {done.branch}, as {done.commit[:12]}."]
        lines.append(f"To merge it: git merge {shlex.quote(args.branch)}")
    elif done.written or done.deleted:
        lines = [f"Applied goal {done.id} to {files}. Nothing is staged or committed."]
        lines += [f"Written: {some(done.written)}"] * bool(done.written)
        lines += [f"Deleted: {some(done.deleted)}"] * bool(done.deleted)
    else:
        lines = [f"Nothing to do: goal {done.id} has no change that is not here already."]
    output.report(done.model_dump(), "\n".join(lines))
    say_warnings(output, done.warnings)
    return 0

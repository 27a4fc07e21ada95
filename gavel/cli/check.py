"""`gavel check`."""

import gc
from asyncio import to_thread

from gavel.cli.ending import command_line, say_warnings, verdict
from gavel.cli.figures import claim_list, some
from gavel.cli.invocation import Invocation
from gavel.cli.output import FAILED, PAUSED
from gavel.cli.running import budget_of, followed
from gavel.client.checking import Check
from gavel.client.delivery import check_folder
from gavel.views.claims import place_for_report, summary


async def command(call: Invocation) -> int:
    args, output = call.args, call.output
    check_folder(args.html and place_for_report(args.html).parent, "--html")
    given = {"inputs": args.input, "source_weights": args.weight and dict(args.weight)}
    # Looking through an index of millions of objects for garbage would take a fifth of the time.
    gc.disable()
    check = await to_thread(Check, call.settings, args.document, budget=budget_of(args), **given)
    gc.enable()
    if not args.no_judge:
        await check.judge(
            call.session,
            lambda session, id: followed(call, session, id, named=f"Judging the rest in goal {id}"),
            lambda words: command_line(call, words),
        )
    report = check.report
    text = f"{claim_list(report.claims)}\n{summary(report.claims)}"
    output.report(report.model_dump(), text, verdicts=True)
    if skipped := [f"{name} ({why})" for name, why in report.documents.skipped.items()]:
        output.note(f"Skipped: {some(skipped)}")
    say_warnings(output, report.warnings)
    if check.goal:
        output.note(verdict(check.goal).partition("\n")[0])
    if args.html:
        report.save_html(args.html)
        output.note(f"The report is in {args.html}")
    is_wrong = any(claim.verdict == "unsupported" for claim in report.claims)
    return FAILED if is_wrong else {"done": 0, "paused": PAUSED}.get(report.status, FAILED)

"""The coder's routine for a small model: code picks each step, and the model only writes a file."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath

from gavel.agents.checks.goal_checks import run_checks
from gavel.agents.checks.run_check import ANSWER_FILE
from gavel.agents.checks.users_tests import is_test
from gavel.agents.models.window import excerpt
from gavel.agents.runtime.parts import Part, Weight, share
from gavel.agents.runtime.prompt import bullets, needed_answers, paragraphs
from gavel.agents.runtime.recorder import Stop
from gavel.agents.runtime.work import Work
from gavel.agents.specialists.coder_reading import (
    CODE,
    DATA,
    code_blocks,
    code_in,
    failed_tests,
    fenced,
    gist,
    is_table,
    loader,
    named_files,
    preview,
)
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.small_model.coder_drafts import PLAIN_DRAFTS, Draft, drafts
from gavel.agents.specialists.small_model.coder_examples import Example, examples_in, script
from gavel.agents.specialists.small_model.coder_imports import with_imports
from gavel.agents.specialists.small_model.coder_splice import splice, without
from gavel.agents.specialists.small_model.coder_stub import Stub, stub_in
from gavel.agents.tools.code import QUEUE_SECONDS
from gavel.agents.tools.files import load_text
from gavel.agents.tools.running import use_tool
from gavel.agents.tools.tool import Tool, tool
from gavel.protocols.award import Failed
from gavel.protocols.chat import Reply
from gavel.protocols.files import revise
from gavel.protocols.goal import Check
from gavel.protocols.product import Product
from gavel.protocols.steps import ToolResult

TOOLS_NEEDED = {"write_file", "run_command", "run_python", "run_tests"}
MAX_REPAIRS = 3
_MAX_SHOWN_FILES, _MAX_CHOICES = 4, 30
_MAX_LIST_BYTES, _MAX_SHOWN_BYTES, _MAX_ANSWER_BYTES = 700, 3000, 8000
_MIN_DRAFT_TOKENS = 300
_SYSTEM = instructions("coder_guided")
_REMOVES = r"(?i)\b(remove|delete|rename|move)\b"
# A small model repeats itself, so each go at a repair is put to it differently.
_REPAIRS = (
    "Say in a comment why it fails. Then write the corrected code for {path}.",
    "Find the mistake, and write the corrected {path} in full.",
    "Correct the function in {path} that is wrong. Keep the lines that are right.",
    "Write the failing function of {path} again, from the start and in a different way.",
)
_GO_ON = "Write only the lines that follow: first select the rows that count, then compute."
_CUT_OFF = "The code was cut off at the limit (max_output_tokens)."
_MEND_TESTS = "Write {path} again, without the mistake."
_ASKS_FOR_CODE = r"(?i)\b(fix|implement|refactor|repair|write|add|create|make)\b"
_NAMES_CODE = r"(?i)\b(function|class|module|program|script|bugs?|tests?|code)\b"


async def take_small_steps(work: Work, tools: Mapping[str, Tool]) -> str:
    steps = _Steps(work, tools)
    return await (steps.build() if steps.wants_code() else steps.compute())


@tool(effect="read", timeout_seconds=QUEUE_SECONDS)
async def run_check(work: Work, command: str) -> ToolResult:
    """One of the task's `run` checks, just as it will be run on the product."""
    workspace = work.workspace
    now = dict.fromkeys(workspace.inputs) | dict(workspace.files)
    changes = {path: blob for path, blob in now.items() if workspace.inputs.get(path) != blob}
    product = Product(answer="", versions=revise({}, changes, work.award.id))
    checks = [Check(run=command)]
    failures = await run_checks(checks, product, workspace, lambda: work.agent.resources.sandbox)
    return ToolResult(text="".join(failures), failed=bool(failures))


class _Steps:
    def __init__(self, work: Work, tools: Mapping[str, Tool]) -> None:
        self._work, self._tools, self._brief = work, tools, work.brief
        files = sorted(work.workspace.files)
        by_name = {PurePosixPath(path).name: path for path in files}
        self._named = [p if p in files else by_name.get(p, p) for p in named_files(work.brief)]
        code = [path for path in files if path.endswith(CODE) and work.workspace.files[path].size]
        self._sources = [path for path in code if not is_test(path)]
        self._given_tests = [p for p in code if is_test(p) and p in work.workspace.inputs]
        data = [path for path in files if path.lower().endswith(DATA)]
        self._data = [p for p in data if PurePosixPath(p).name in work.brief.do] or data
        required = {check.file.removeprefix("./") for check in work.brief.checks if check.file}
        self._outputs = [p for p in self._named if p in required and not p.endswith(CODE)]
        # A check of the answer cannot pass before there is one.
        runs = (check.run for check in work.brief.checks if check.run)
        self._commands = [command for command in runs if ANSWER_FILE not in command]
        self._met: list[Example] = []
        """The task's examples, once a draft has met them. A repair must keep to them."""
        self._vouched = False
        """Whether a check of the user's passed before the one that failed."""

    def wants_code(self) -> bool:
        """Whether code is the product, and not just the way to a figure."""
        do, inputs = self._brief.do, self._work.workspace.inputs
        if any(path.endswith(CODE) and path not in inputs for path in self._named):
            return True
        if self._given_tests and self._commands:
            return True
        names_code = re.search(_NAMES_CODE, do) or any(p.endswith(CODE) for p in self._named)
        from_data = self._data and not self._sources and not self._given_tests
        return bool(re.search(_ASKS_FOR_CODE, do) and names_code and not from_data)

    async def compute(self) -> str:
        """The answer is what the script printed, so no figure passes through the model."""
        saves = "".join(f" It must also save {path}." for path in self._outputs)
        shapes = [json.dumps(c.json_schema) for c in self._brief.checks if c.json_schema]
        form = f"as JSON of this schema: {shapes[0]}" if shapes else "with a label."
        request = f"Write Python code that computes this and prints the result {form}{saves}"
        start = await self._loaders()
        opening = paragraphs(await self._previews(), self._task())
        begun = start and f"This has already run:\n{fenced('.py', start)}"
        go_on = start and _GO_ON
        errors: list[str] = []
        for _ in range(1 + MAX_REPAIRS):
            # Shown its failed script, a small model only copies it.
            trouble = bullets("Earlier scripts failed. Avoid these errors", errors)
            prompt = paragraphs(opening, begun, trouble, request, go_on)
            code = start + await self._ask(prompt, "writing a script")
            result = await self._call("run_python", code=code)
            error = gist(result.text) if result.failed else self._unsaved()
            if not error and result.text.strip():
                return self._printed(code, result.text)
            errors.append(error or "It printed nothing.")
        raise Stop(
            Failed(reason=f"The script still fails after {MAX_REPAIRS} repairs: {errors[-1]}")
        )

    async def build(self) -> str:
        targets = await self._targets()
        result = None
        if self._given_tests and all(path in self._work.workspace.files for path in targets):
            result = await self._verify(targets)
        # If the user's tests already fail, the first go is a repair too.
        goes = 1 + MAX_REPAIRS
        if not (result and result.failed):
            for path in targets:
                if not (path == targets[0] and await self._draft(path, targets)):
                    await self._write(path, targets, await self._first_request(path, targets))
            result, goes = await self._verify(targets), MAX_REPAIRS
        for go in range(goes):
            if result.failed:
                result = await self._repair(targets, result, go)
        if result.failed and not self._commands:
            reason = f"The code still fails after {MAX_REPAIRS} repairs: {gist(result.text)}"
            raise Stop(Failed(reason=reason))
        return await self._report(targets, result)

    async def _draft(self, path: str, targets: list[str]) -> bool:
        """Writes a new function until it meets the task's examples. False if it has none."""
        work, do = self._work, self._brief.do
        if not path.endswith(".py") or is_test(path) or path in work.workspace.files:
            return False
        stub = stub_in(do)
        examples = await self._examples(stub)
        if not examples:
            return False
        tried: dict[str, ToolResult] = {}
        ways = drafts(self._task()) if stub else PLAIN_DRAFTS
        for draft in ways:
            if stub:
                code = await self._complete(path, stub, draft, max(map(len, tried), default=0))
                await self._save(path, code)
            else:
                first = await self._first_request(path, targets)
                code = await self._write(path, targets, paragraphs(first, draft.request), anew=True)
            if not code:
                tried[code] = ToolResult(text=_CUT_OFF, failed=True)
            elif code not in tried:
                tried[code] = await self._call("run_python", code=script(path, examples))
            if not tried[code].failed:
                self._met = examples
                return True
        code, result = min(
            tried.items(), key=lambda each: (not each[0], failed_tests(each[1].text))
        )
        if not self._commands and not self._given_tests:
            reason = f"None of {len(ways)} drafts meets the task's examples: {gist(result.text)}"
            raise Stop(Failed(reason=reason))
        # An example may be wrong, or misread. The user's checks outrank it.
        await self._save(path, code)
        return True

    async def _complete(self, path: str, stub: Stub, draft: Draft, longest: int) -> str:
        """Empty if it is cut off, as it is when it runs far past the `longest` draft so far."""
        name, words = stub.function.name, f"\n\n{stub.in_words()}\n\n"
        task = self._task(self._brief.do.replace(fenced(path, stub.block), words))
        reply = await self._work.ask(
            paragraphs(draft.asked(task, name), draft.request),
            system="" if draft.plans else _SYSTEM,
            max_output_tokens=max(_MIN_DRAFT_TOKENS, longest // 2) if longest else None,
            doing=f"writing {path}",
        )
        if _is_unfinished(reply):
            return ""
        code = draft.answered(code_in(reply.message.content), name)
        return with_imports(stub.completed(code))

    async def _examples(self, stub: Stub | None) -> list[Example]:
        """Of new functions only: "double(5) returns 7" about an old one may describe its bug."""
        do = self._brief.do
        if stub:
            return examples_in(do, {stub.function.name: stub.parameters})
        old = {name for path in self._sources for name in await self._definitions(path)}
        old.update(re.findall(r"(?m)^def (\w+)", do))
        asked = re.findall(r"\bfunction (?:called |named )?`?(\w+)", do)
        return examples_in(do, dict.fromkeys(name for name in asked if name not in old))

    async def _repair(self, targets: list[str], before: ToolResult, go: int) -> ToolResult:
        """One go at the failure. A change that makes more tests fail is taken back."""
        path = _suspect(targets, before.text, go)
        if is_test(path) and self._vouched and await self._drop_failing(path, before.text):
            return await self._verify(targets)
        request = _MEND_TESTS if is_test(path) else _REPAIRS[go]
        old = await self._text(path)
        failure = f"It fails:\n{gist(before.text)}"
        await self._write(path, targets, paragraphs(failure, request.format(path=path)))
        after = await self._verify(targets)
        if after.failed and failed_tests(after.text) > failed_tests(before.text):
            await self._call("write_file", path=path, content=old)
            return before
        return after

    async def _drop_failing(self, path: str, output: str) -> bool:
        """Asked to remove a wrong test of its own, a small model writes it again."""
        failing = re.findall(rf"(?m)^FAILED {re.escape(path)}::([\w:]+)", output)
        names = [name.replace("::", ".") for name in failing]
        old = await self._text(path)
        new = without(old, names)
        if not names or new == old or "def test" not in new:
            return False
        await self._call("write_file", path=path, content=new)
        self._work.warnings.append(
            f"The coder removed tests of its own that failed, from {path}: {', '.join(names)}."
        )
        return True

    async def _targets(self) -> list[str]:
        """The files to write, with tests last."""
        named = [p for p in self._named if p.endswith(CODE) and p not in self._given_tests]
        if not self._data:
            named += self._outputs
        sources = [path for path in named if not is_test(path)]
        tests = [path for path in named if is_test(path)]
        if not sources and not (tests and self._sources):
            sources = [await self._choose()]
        wants_tests = re.search(r"(?i)\b(with|and|write|add)( \w+)? tests\b", self._brief.do)
        if wants_tests and not tests and not self._given_tests and sources[0].endswith(".py"):
            first = PurePosixPath(sources[0])
            tests = [str(first.with_name(f"test_{first.name}"))]
        return sources + tests

    async def _choose(self) -> str:
        if not self._sources:
            tested = [PurePosixPath(path).name for path in self._given_tests]
            return next((n[5:] for n in tested if n.startswith("test_")), "solution.py")
        if len(self._sources) == 1:
            return self._sources[0]
        error = gist((await self._verify([])).text)
        clues = f"{self._brief.do}\n{error}"
        ranked = sorted(self._sources, key=lambda path: PurePosixPath(path).stem not in clues)
        choices = ranked[:_MAX_CHOICES]
        outlines = [f"{path}: {', '.join(await self._definitions(path))}" for path in choices]
        schema = {"type": "object", "properties": {"file": {"enum": choices}}, "required": ["file"]}
        title = "Files" if choices == ranked else f"{len(choices)} of {len(ranked)} files"
        prompt = paragraphs(self._task(), error, bullets(title, outlines))
        reply = await self._work.ask(
            paragraphs(prompt, "Which file must change?"), system="", schema=schema
        )
        return next((p for p in choices if json.dumps(p) in reply.message.content), choices[0])

    async def _write(self, path: str, targets: list[str], request: str, anew: bool = False) -> str:
        work, files = self._work, self._work.workspace.files
        stem = PurePosixPath(path).stem
        tests = sorted(self._given_tests, key=lambda test: stem not in test)[:1]
        others = [p for p in (*targets, *self._named) if p.endswith(CODE) and not is_test(p)]
        related = [p for p in dict.fromkeys((*others, *tests)) if p in files and p != path]
        whole = [await self._text(p) for p in related]
        texts = share(whole[:_MAX_SHOWN_FILES], min(work.room // 4, _MAX_SHOWN_BYTES))
        shown = [f"{p}:\n{fenced(p, text)}" for p, text in zip(related, texts, strict=False)]
        shown.append(bullets("Not shown", related[_MAX_SHOWN_FILES:]))
        if texts != whole:
            what = f"the files that go with {path}"
            work.parts.add(path, Part(what, whole, sum(map(len, texts)), Weight.INPUT))
        old = "" if anew else await self._text(path)
        if len(old.encode()) > work.room // 3:
            reason = f"{path} is too long for this model to rewrite. Use a stronger model."
            raise Stop(Failed(reason=reason))
        prompt = paragraphs(
            await self._previews(),
            self._task(),
            *shown,
            old and f"{path} is now:\n{fenced(path, old)}",
            request,
        )
        code = await self._ask(prompt, f"writing {path}")
        if path.endswith(".py") and not re.search(_REMOVES, self._brief.do):
            if is_test(path) and path not in work.workspace.inputs:
                # A copy of the code under test would be tested in its place.
                names = [name for other in others for name in await self._definitions(other)]
                imported = [n for n in names if re.search(rf"(?m)^from .* import .*\b{n}\b", code)]
                code = without(code, imported)
            else:
                code = splice(old, code) if old else with_imports(code)
        await self._save(path, code)
        return code

    async def _save(self, path: str, code: str) -> None:
        if (result := await self._call("write_file", path=path, content=code)).failed:
            raise Stop(Failed(reason=result.text))

    async def _first_request(self, path: str, targets: list[str]) -> str:
        if not is_test(path):
            return f"Write only the file {path}, in full and with no tests in it."
        tested = next(p for p in (*targets, *self._sources) if not is_test(p))
        names = ", ".join(await self._definitions(tested))
        start = names and f" Begin with `from {PurePosixPath(tested).stem} import {names}`."
        return f"Write only the file {path}: three short test functions with assert.{start}"

    async def _verify(self, targets: list[str]) -> ToolResult:
        """Run the code. A success says what ran."""
        scripts = [path for path in targets if path.endswith(".py") and not is_test(path)]
        has_tests = any(p.endswith(".py") and is_test(p) for p in (*targets, *self._given_tests))
        said = []
        if self._met and not self._commands and not self._given_tests:
            if (
                result := await self._call("run_python", code=script(targets[0], self._met))
            ).failed:
                return result
            said.append("It meets the task's examples.")
        if scripts and (self._unsaved() or not (self._commands or has_tests)):
            command = f"python {shlex.quote(scripts[-1])}"
            if (result := await self._call("run_command", command=command)).failed:
                return result
            if unsaved := self._unsaved():
                return ToolResult(text=unsaved, failed=True)
            printed = result.text and f" and prints:\n{self._printed(command, result.text)}"
            said.append(f"`{command}` runs{printed or '.'}")
        for passed, command in enumerate(self._commands):
            self._vouched = passed > 0
            if (result := await use_tool(self._work, run_check, command=command)).failed:
                return result
        if self._commands:
            said.append("The task's run checks pass.")
        elif has_tests:
            if (result := await self._call("run_tests")).failed:
                return result
            said.append("The tests pass.")
        return ToolResult(text="\n".join(said) or "Nothing was run.")

    async def _report(self, targets: list[str], result: ToolResult) -> str:
        outcome = "The checks still fail." if result.failed else result.text
        is_bounded = any(check.max_words for check in self._brief.checks)
        code = excerpt(await self._text(targets[0]), _MAX_ANSWER_BYTES)
        shown = "" if is_bounded else fenced(targets[0], code)
        return paragraphs(f"Wrote {' and '.join(targets)}. {outcome}", shown)

    def _printed(self, code: str, output: str) -> str:
        text = output.strip()
        self._work.note_evidence("run_python", code, text)
        # Outside a fence, a printed list would read as a citation.
        return fenced("", text) if re.search(r"\[\d", text) else text

    def _task(self, reworded: str = "") -> str:
        brief = self._brief
        return paragraphs(
            "" if brief.goal in brief.do else f"Goal: {brief.goal}",
            needed_answers(self._work, self._work.room * 3 // 5),
            f"Task: {reworded or brief.do}",
            bullets("Constraints", brief.constraints),
            bullets("An earlier attempt was rejected", map(gist, brief.feedback)),
        )

    def _unsaved(self) -> str:
        missing = [path for path in self._outputs if path not in self._work.workspace.files]
        return f"It did not save {', '.join(missing)}." if missing else ""

    async def _previews(self) -> str:
        paths = self._data[:_MAX_SHOWN_FILES]
        shown = [preview(path, await load_text(self._work, path)) for path in paths]
        rest = excerpt(", ".join(self._data[_MAX_SHOWN_FILES:]), _MAX_LIST_BYTES)
        return paragraphs(*shown, rest and f"Other files: {rest}")

    async def _loaders(self) -> str:
        tables = list(filter(is_table, self._data[:_MAX_SHOWN_FILES]))
        code = ""
        for number, path in enumerate(tables, 1):
            if saved := await load_text(self._work, path):
                code += loader(path, saved, "rows" if len(tables) == 1 else f"rows{number}")
        return code and f"import csv\n{code}"

    async def _text(self, path: str) -> str:
        saved = await load_text(self._work, path) if path in self._work.workspace.files else None
        return saved.text if saved else ""

    async def _definitions(self, path: str) -> list[str]:
        return re.findall(r"(?m)^(?:def|class) ([^\W_]\w*)", await self._text(path))[:10]

    async def _ask(self, prompt: str, doing: str) -> str:
        reply = await self._work.ask(prompt, system=_SYSTEM, doing=doing)
        if _is_unfinished(reply):
            raise Stop(Failed(reason=_CUT_OFF))
        return code_in(reply.message.content)

    async def _call(self, name: str, **arguments: str) -> ToolResult:
        return await use_tool(self._work, self._tools[name], **arguments)


def _is_unfinished(reply: Reply) -> bool:
    return reply.cut_off and not code_blocks(reply.message.content)


def _suspect(targets: list[str], output: str, go: int) -> str:
    """The file to mend. A model's own tests are wrong as often as its code: they take turns."""
    tests = [path for path in targets if is_test(path) and PurePosixPath(path).name in output]
    sources = [path for path in targets if not is_test(path)]
    if tests and (go % 2 == 0 or not sources):
        return tests[0]
    named = [path for path in sources if PurePosixPath(path).name in output]
    return (named or sources or targets)[0]

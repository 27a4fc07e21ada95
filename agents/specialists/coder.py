"""Writes code, runs it and repairs it."""

from contextlib import suppress
from pathlib import PurePosixPath

from gavel.agents.runtime.specialist import Specialist
from gavel.agents.runtime.steps import Steps
from gavel.agents.runtime.work import Work
from gavel.agents.specialists.coder_reading import code_blocks, named_files
from gavel.agents.specialists.instructions import instructions
from gavel.agents.specialists.small_model import coding
from gavel.agents.tools.code import install_packages, run_command, run_python, run_tests
from gavel.agents.tools.writing import FILE_TOOLS, write_file
from gavel.protocols.errors import StepError

_SUFFIXES = {"python": "py", "javascript": "js", "typescript": "ts", "bash": "sh"}


async def _code(steps: Steps) -> str:
    work = steps.work
    # gavel.toml may have taken tools away, or made them ask first.
    tools = {tool.name for tool in work.agent.tools}
    if work.guided and tools >= coding.TOOLS_NEEDED:
        return await coding.code(steps)
    answer = await steps.converse()
    if write_file.name in tools and (unsaved := _unsaved_file(work, answer)):
        with suppress(StepError):
            await steps.call(write_file, path=unsaved[0], content=unsaved[1])
    return answer


def _unsaved_file(work: Work, answer: str) -> tuple[str, str] | None:
    """The path and code, if the model showed the one file that is wanted and did not save it."""
    had = {*work.workspace.files, *work.workspace.inputs, *work.versions}
    missing = [path for path in named_files(work.brief) if path not in had]
    blocks = code_blocks(answer)
    # In a repository, a task names a file without its folders.
    if len(missing) != 1 or len(blocks) != 1 or work.brief.repository:
        return None
    language, code = blocks[0]
    if language:
        fits = PurePosixPath(missing[0]).suffix == f".{_SUFFIXES.get(language, language)}"
    else:
        fits = answer.startswith("```") and answer.endswith("```")
    return (missing[0], code) if fits else None


coder = Specialist(
    name="coder",
    skills=["code"],
    description="Writes, runs and fixes code and tests, and computes figures from data files.",
    instructions=instructions("coder"),
    tools=[*FILE_TOOLS, run_command, run_python, run_tests, install_packages],
    routine=_code,
)

"""Code checks a document here, and a goal judges what that leaves."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from gavel.agents.checks.claims.document import check_document
from gavel.agents.documents.passages import Reading, may_have_rows, read_from_disk, read_rows
from gavel.agents.redaction import Redactor
from gavel.client.service import Service
from gavel.cluster.embedded.local_model.catalog import MODELS, model_in
from gavel.cluster.embedded.local_model.fetching import installed_local_model
from gavel.cluster.embedded.stack import is_up
from gavel.intake.checking import without_echoes
from gavel.intake.goal_file import read_goal
from gavel.intake.inputs import Gathered, gather
from gavel.intake.mistakes import expanded
from gavel.intake.preparation import Prepared
from gavel.intake.settings import PathLike, Settings
from gavel.protocols.errors import GavelError, InputError
from gavel.views.claims import Report
from gavel.views.result import Documents, Result

_NO_JUDGE = (
    "No model is set up that can judge the claims that code could not. For one, set "
    "OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, or pass --model with OPENAI_BASE_URL."
)


def prepare(settings: Settings, document: PathLike, fields: Mapping[str, Any]) -> Prepared:
    """The goal that checks a document. No file is parsed yet."""
    if (path := expanded(document).absolute()).is_dir():
        raise InputError(f"{document} is a folder. Name one file, and its sources as inputs.")
    (name,) = gather([str(path)], settings.cwd).files
    spec = read_goal(f"Check the claims of {name}.", {**fields, "check_document": name}).spec
    # The sources are gathered alone, since a second input would change their names.
    found, skipped = gather(spec.inputs, settings.cwd, [settings.home])
    files = {other: source for other, source in found.items() if not source.samefile(path)}
    while name in {other.partition("/")[0] for other in (*files, *skipped)}:
        name = f"checked-{name}"
    gathered = without_echoes(Gathered({name: path, **files}, skipped), name)
    spec = spec.model_copy(update={"check_document": name})
    return Prepared(spec, "check", gathered)


class Check:
    """One document's check. Making it does code's part, and raises for any bad input."""

    goal: Result | None = None

    def __init__(
        self, settings: Settings, document: PathLike, secrets: Sequence[str] = (), /, **fields: Any
    ) -> None:
        self._settings, self._hide = settings, Redactor(secrets, settings.environ).known
        self._prepared = prepare(settings, document, fields)
        spec, gathered = self._prepared.spec, self._prepared.gathered
        name = spec.check_document
        assert name
        readings = {other: self._read(other, source) for other, source in gathered.files.items()}
        product = check_document(name, readings, spec.source_weights)
        self._has_doubts = bool(product.doubts)
        documents = Documents(**dict(product.coverage or ()), skipped=gathered.skipped)
        self.report = Report(document=name, claims=[], warnings=[], documents=documents)
        self._update(*product.warnings, claims=list(product.claims))

    def _read(self, name: str, path: Path) -> Reading:
        if may_have_rows(reading := read_from_disk(name, path), path.stat().st_size):
            reading = read_rows(name, path.read_bytes())
        # Hidden before it is quoted, since a quotation may end inside a secret.
        hidden = [part._replace(text=self._hide(part.text)) for part in reading.passages]
        return reading._replace(passages=hidden)

    def _update(self, *first_warnings: str, **fields: Any) -> None:
        fields["warnings"] = [*first_warnings, *fields.get("warnings", self.report.warnings)]
        text = self.report.model_copy(update=fields).model_dump_json()
        self.report = Report.model_validate_json(self._hide(text))

    async def judge(
        self,
        opened: Callable[[], AbstractAsyncContextManager[Service]],
        wait: Callable[[Service, str], Awaitable[Result]],
        command: Callable[[str], str] = "gavel {}".format,
    ) -> None:
        """Unless the judge finishes, the report keeps code's verdicts and says why."""
        settings, id = self._settings, None
        if not self._has_doubts:
            return None
        # Running agents may lend their models.
        if not (settings.url or is_up(settings.home) or _has_judge(settings)):
            return self._update(_NO_JUDGE)
        try:
            async with opened() as session:
                if not (settings.url or _has_judge(await session.current_settings())):
                    return self._update(_NO_JUDGE)
                id = await session.submit(self._prepared, None, start=True)
                result = self.goal = await wait(session, id)
        except InputError:
            raise
        except GavelError as error:
            return self._update(f"The judge did not finish. {error}", id=id, status="failed")
        if result.status == "done":
            return self._update(**{n: v for n, v in result if n in Report.model_fields})
        way_on = f"To see what happened: {command(f'trace {id}')}"
        if result.status == "paused":
            way_on = f"To go on: {command(f'resume {id}')}"
        elif result.status == "running":
            way_on = f"It goes on as goal {id}."
        why = f"The judge did not finish, so these verdicts are code's alone. {result.reason or ''}"
        return self._update(f"{why.strip()} {way_on}", id=id, status=result.status)


def _has_judge(settings: Settings) -> bool:
    if models := settings.config.models:
        return not all(model.guided for model in models.values())
    # A local model is downloaded only if the user has named it.
    installed = installed_local_model(settings.cache)
    local = MODELS.get(settings.local_model or "") or model_in(installed or Path())
    return local is not None and not local.guided

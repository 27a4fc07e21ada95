"""`for_each`: from what the user named to a batch's rows, in pages that can be stored."""

import filecmp
import json
import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from gavel.agents.documents.text import UnreadableError
from gavel.intake.inputs import Gathered, gather
from gavel.intake.names import listed
from gavel.intake.tables import SUFFIXES, WORKBOOKS, Found, read_table
from gavel.protocols import limits
from gavel.protocols.errors import InputError
from gavel.protocols.files import Blob
from gavel.protocols.rows import Row

_PAGE_CHARS = 100_000
_MAX_COLUMNS = 500
_SHEET = re.compile(rf"(?is)(.*(?:{'|'.join(map(re.escape, WORKBOOKS))}))#([^/]+)")
_TOO_MANY = f"more than the limit of {limits.MAX_ROWS:,} rows. Split it into several goals"


def plain_list(given: object, origin: str) -> object:
    """A Python list, or the like, as JSON's values. A path is left as it is."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if isinstance(given, bytes) or not isinstance(given, Sequence | Iterator):
        raise InputError(
            f"{origin}: for_each: must be a list, or the path of a table or a folder; "
            f"not a {type(given).__name__}."
        )
    items = list(islice(given, limits.MAX_ROWS + 1))
    if len(items) > limits.MAX_ROWS:
        raise InputError(f"{origin}: for_each: the list has {_TOO_MANY}.")
    if any(isinstance(item, os.PathLike) for item in items):
        raise InputError(f"{origin}: for_each: a list's paths are not read. Name their folder.")
    try:
        return from_json(to_json(items, inf_nan_mode="null"))
    except (PydanticSerializationError, ValueError) as error:
        raise InputError(f"{origin}: for_each: each item must fit JSON: {error}") from None


def gather_rows(
    path: str, inputs: Gathered, exclude: Sequence[Path], secrets: Sequence[str]
) -> tuple[str, Gathered]:
    """The name by which a server knows it, and the inputs with its files among them."""
    named = None if os.path.lexists(path) else _SHEET.fullmatch(path)
    place, sheet = (named[1], f"#{named[2]}") if named else (path, "")
    try:
        files, skipped = gather([place], Path(), exclude, secrets)
    except InputError as error:
        raise InputError(f"for_each: {error}") from None
    is_folder = Path(place).is_dir()
    name = "rows" if is_folder else next(iter(files))
    while name in {other.partition("/")[0] for other in inputs.files}:
        name = f"each-{name}"
    if not is_folder:
        return name + sheet, Gathered(inputs.files | {name: Path(place)}, inputs.skipped)
    hidden = {n: "a hidden file" for n in files if any(p.startswith(".") for p in n.split("/"))}
    own = {f"{name}/{other}": file for other, file in files.items() if other not in hidden}
    if not own:
        raise InputError(f"for_each: the folder {place} has only hidden files, so no rows.")
    return f"{name}/", Gathered(inputs.files | own, inputs.skipped | skipped | hidden)


class Source:
    """Of a batch's rows. `for_each` is a list, or names some of `files`."""

    def __init__(self, for_each: str | tuple[Any, ...], files: Mapping[str, Path]) -> None:
        self._list = for_each if isinstance(for_each, tuple) else ()
        self._name, self._sheet = "the list", ""
        self._table: Path | None = None
        self.files: dict[str, Path] = {}
        """A folder's, by their keys."""
        self.others = dict(files)
        """The inputs that every row gets."""
        self._remarks: list[str] = []
        self.count = self.chars = 0
        self._columns: dict[str, None] | None = {}
        if isinstance(for_each, str):
            self._find(for_each)

    def _find(self, name: str) -> None:
        if name not in self.others and (named := _SHEET.fullmatch(name)):
            name, self._sheet = named.groups()
        self._name, folder = name, f"{name.rstrip('/')}/"
        self._table = self.others.pop(name, None)
        inside = sorted((other for other in self.others if other.startswith(folder)), key=_in_order)
        self.files = {other.removeprefix(folder): self.others.pop(other) for other in inside}
        if not (self._table or self.files):
            raise InputError(
                f"for_each: no uploaded file or folder is named {name[:200]!r}. The files are: "
                f"{listed(list(self.others)) or 'none'}."
            )
        for key, path in self.files.items():
            if key in self.others and not filecmp.cmp(path, self.others[key], shallow=False):
                raise InputError(
                    f"for_each: the folder's {key} would hide the input of that name. Rename one."
                )
        if self._table and not name.lower().endswith(SUFFIXES):
            raise InputError(
                f"for_each: {name} is not a table. Give a folder, a list, or a file that ends in "
                f"one of {' '.join(SUFFIXES)}."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._columns or ())

    @property
    def remarks(self) -> list[str]:
        """On how the table was read. Whole once its rows have been gone through."""
        return [f"{self._name}: {remark}." for remark in self._remarks]

    def check(self) -> list[str]:
        """Go through the rows. Returns what the user should hear of them."""
        bad = [row for page in self.pages(str, {}) for row in page if row.problem]
        columns = f", with the columns {listed(self.columns)}" if self.columns else ""
        remarks = self.remarks
        if len(bad) == self.count:
            raise InputError(f"for_each: {self._name} has no usable row. {bad[0].problem}")
        if bad:
            remarks.append(f"Unusable rows: {len(bad):,}. Row {bad[0].key}: {bad[0].problem}")
        return [f"Rows: {self.count:,}{columns}", *remarks]

    def pages(self, hide: Callable[[str], str], blobs: Mapping[str, Blob]) -> Iterator[list[Row]]:
        """`blobs` are the stored `files`. It blocks, and can be gone through only once."""
        page, room = list[Row](), _PAGE_CHARS
        try:
            with closing(self._rows(hide, blobs)) as rows:
                for self.count, row in enumerate(rows, 1):
                    if self.count > limits.MAX_ROWS:
                        raise UnreadableError(f"it has {_TOO_MANY}")
                    page.append(row)
                    self.chars += len(row.value)
                    if (room := room - len(row.value) - len(row.key)) <= 0:
                        yield page
                        page, room = [], _PAGE_CHARS
        except (UnreadableError, UnicodeError) as error:
            raise InputError(f"for_each: {self._name}: {error}.") from None
        except OSError as error:
            raise InputError(f"for_each: {self._name} cannot be read ({error.strerror}).") from None
        if not self.count:
            header = " A table's first row is its header, and the rows stand under it."
            raise InputError(f"for_each: {self._name} has no rows.{header * bool(self._table)}")
        if page:
            yield page

    def _rows(self, hide: Callable[[str], str], blobs: Mapping[str, Blob]) -> Generator[Row]:
        for key, path in self.files.items():
            size = blobs[key].size if key in blobs else path.stat().st_size
            problem = "" if size else f"{key} is empty."
            yield Row(key, json.dumps(key), problem, blobs.get(key))
        found: Iterator[Found] = (Found(to_json(item).decode()) for item in self._list)
        if self._table:
            found = read_table(self._name, self._table, self._sheet, self._remarks)
        for number, (text, problem) in enumerate(found, 1):
            value = json.loads(text)
            if hide(text) != text:
                text = json.dumps(value := _hidden(value, hide), ensure_ascii=False)
            if len(text) > limits.MAX_TEXT_CHARS:
                problem = f"It is over the limit of {limits.MAX_TEXT_CHARS:,} characters for a row."
            elif value is None or (isinstance(value, str) and not value.strip()):
                problem = "It is empty."
            if not problem:
                self._note_columns(value)
            yield Row(str(number), text, problem)

    def _note_columns(self, value: object) -> None:
        if self._columns is not None and isinstance(value, dict):
            self._columns |= dict.fromkeys(value)
        if not isinstance(value, dict) or len(self._columns or ()) > _MAX_COLUMNS:
            self._columns = None


def _in_order(name: str) -> list[str]:
    """As a file manager lists them: scan2 before scan10."""
    return [re.sub("[0-9]+", lambda number: number[0].zfill(30), name.casefold()), name]


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {hide(name): _hidden(part, hide) for name, part in value.items()}
    if isinstance(value, list):
        return [_hidden(part, hide) for part in value]
    return hide(value) if isinstance(value, str) else value

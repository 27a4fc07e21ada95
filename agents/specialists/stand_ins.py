"""Stand-ins for the packages that only a specialist's own agents have.

Whoever lists the specialists imports every plugin, but runs none of their tools. Agents, which
do, never get a stand-in.
"""

import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from inspect import isfunction
from types import ModuleType
from typing import Any, TypeVar

from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


class _StandIn(type):
    """A class, so that it can also be a base class, an annotation or an exception to catch."""

    def __getattr__(cls, name: str) -> Any:
        return _attribute(name)

    def __call__(cls, *args: Any, **_: Any) -> Any:
        is_decorator = len(args) == 1 and isfunction(args[0])
        return args[0] if is_decorator else _Anything

    def __getitem__(cls, _: object) -> Any:
        return _Anything

    def __iter__(cls) -> Iterator[Any]:
        return iter(())

    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.any_schema()


class _Anything(metaclass=_StandIn):
    pass


def _attribute(name: str) -> Any:
    # Libraries look for private names to learn what a value is.
    if name.startswith("_") and name != "__version__":
        raise AttributeError(name)
    return _StandIn(name, (_Anything,), {})


class _Finder:
    def __init__(self, missing: list[str]) -> None:
        self._missing = missing
        self.made: list[str] = []

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_missing = any(f"{name}.".startswith(f"{each}.") for each in self._missing)
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if is_missing else None

    def create_module(self, spec: ModuleSpec) -> None:
        self.made.append(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _attribute


def with_stand_ins(load: Callable[[], T], missing: list[str]) -> T:
    """Load again for each module that is not found, and add that module's name to `missing`."""
    finder: Any = _Finder(missing)
    sys.meta_path.append(finder)
    try:
        while True:
            try:
                return load()
            except ModuleNotFoundError as error:
                if not error.name or error.name in missing or error.name.startswith("gavel."):
                    raise
                missing.append(error.name)
    finally:
        sys.meta_path.remove(finder)
        for name in finder.made:
            sys.modules.pop(name, None)

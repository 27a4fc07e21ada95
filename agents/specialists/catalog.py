"""Which specialists there are: the built-in ones, plugins', and those that gavel.toml declares."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from gavel.agents.runtime.agent import settings_of
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.specialists.coder import coder
from gavel.agents.specialists.critic import critic
from gavel.agents.specialists.planner import planner
from gavel.agents.specialists.plugin_code import import_plugin, importing
from gavel.agents.specialists.researcher import researcher
from gavel.agents.specialists.writer import writer
from gavel.agents.tools.tool import Tool
from gavel.protocols.award import OWN_SKILLS
from gavel.protocols.config import Config
from gavel.protocols.errors import InputError

BUILT_IN = (planner, researcher, coder, writer, critic)
ENTRY_POINTS = "gavel.specialists"


class Catalog(NamedTuple):
    specialists: dict[str, Specialist]
    """Those that are switched on."""
    secrets: tuple[str, ...]
    """The names of the variables whose values are redacted."""
    files: tuple[Path, ...]
    """The plugins' source files, with the user's modules and the data that they look for."""
    dormant_skills: tuple[str, ...]
    """Those of the specialists that are switched off."""
    variables: Mapping[str, str]
    """Those that the plugins set as they are imported, as from a .env."""


def load_catalog(config: Config, environ: Mapping[str, str]) -> Catalog:
    """Import the plugins and apply the config. Raises `InputError`, naming the file or field."""
    specialists = {specialist.name: specialist for specialist in BUILT_IN}
    tools = [("Gavel", tool) for s in BUILT_IN for tool in s.tools]
    origins: dict[str, str] = {}
    with importing(config.plugins) as (files, variables):
        plugins = list(_plugins(config))
        files |= {Path(file) for _, m, _ in plugins if (file := getattr(m, "__file__", None))}
    for origin, _, values in plugins:
        found = [v for v in values if isinstance(v, Specialist | Tool) and v not in BUILT_IN]
        if not found:
            raise InputError(f"plugins: {origin} has no Specialist or @tool at its top level.")
        for value in found:
            if isinstance(value, Tool):
                tools.append((origin, value))
                continue
            if value.name in origins and specialists[value.name] is not value:
                raise InputError(
                    f"plugins: {origins[value.name]} and {origin} both define a specialist "
                    f"named {value.name!r}. Rename one."
                )
            specialists[value.name], origins[value.name] = value, origin
            tools += [(origin, tool) for tool in value.tools]
    for name in config.specialists:
        specialists[name] = _configured(config, name, specialists, tools)
    skills = {
        skill: s for s in specialists.values() for skill in s.skills if skill not in OWN_SKILLS
    }
    for name, specialist in specialists.items():
        _require(f"specialist {name!r}: delegates", tuple(specialist.delegates), skills)
    on = {name: s for name, s in specialists.items() if settings_of(config, name).replicas}
    dormant = tuple(skill for s in specialists.values() if s.name not in on for skill in s.skills)
    secrets = required_secrets(config, on, {**environ, **variables})
    return Catalog(on, secrets, tuple(sorted(files)), dormant, variables)


def _plugins(config: Config) -> Iterator[tuple[str, ModuleType, list[object]]]:
    points = {point.value: point for point in entry_points(group=ENTRY_POINTS)}
    for origin in (*config.plugins, *points):
        point = points.get(origin)
        try:
            module = import_plugin(point.module if point else origin)
            value = point.load() if point else module
        except (Exception, SystemExit) as error:
            raise InputError(f"plugins: {_describe(origin, error)}") from None
        yield origin, module, list(vars(value).values()) if value is module else [value]


def _describe(origin: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == origin]
    if isinstance(error, FileNotFoundError) and not frames:
        return f"there is no file {origin}. Paths are relative to the config file."
    line = f", line {frames[-1].lineno}" if frames else ""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{origin}{line}: {kind}{error}"


def _configured(
    config: Config, name: str, known: Mapping[str, Specialist], tools: Sequence[tuple[str, Tool]]
) -> Specialist:
    settings, field = config.specialists[name], f"specialists.{name}"
    if name not in known and not (settings.skills and settings.instructions):
        raise InputError(
            f"{field}: there is no such specialist (there are: {', '.join(known)}). "
            "List its file under plugins, or declare it here with skills and instructions."
        )
    base = known.get(name) or Specialist(name=name, skills=settings.skills or (), instructions="")
    _require(f"{field}.tools", settings.tools or (), {tool.name: tool for _, tool in tools})
    own = {tool.name: tool for tool in base.tools if base not in BUILT_IN}
    chosen = [own.get(each) or _only(field, each, tools) for each in settings.tools or ()]
    _require(f"{field}.models", settings.models or (), config.models or {"local": None})
    _require(f"{field}.mcp", settings.mcp, config.mcp)
    specialist = replace(
        base,
        skills=settings.skills or base.skills,
        instructions=settings.instructions or base.instructions,
        tools=base.tools if settings.tools is None else chosen,
        delegates=base.delegates if settings.delegates is None else settings.delegates,
    )
    if not settings.mcp:
        _require(f"{field}.approve", settings.approve, {t.name: t for t in specialist.tools})
    return specialist


def _only(field: str, name: str, tools: Sequence[tuple[str, Tool]]) -> Tool:
    (origin, first), *others = (each for each in tools if each[1].name == name)
    for other_origin, other in others:
        if other != first:
            raise InputError(
                f"{field}.tools: {origin} and {other_origin} both define a tool named {name!r}. "
                "Rename one."
            )
    return first


def _require(field: str, names: tuple[str, ...], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"{field}: {name!r} is unknown. There are: {', '.join(known) or 'none'}."
            )


def required_secrets(
    config: Config, specialists: Mapping[str, Specialist], environ: Mapping[str, str]
) -> tuple[str, ...]:
    wanted = {name: f"specialist {s.name!r}" for s in specialists.values() for name in s.secrets}
    for specialist in specialists:
        for server in settings_of(config, specialist).mcp:
            wanted |= dict.fromkeys(config.mcp[server].secrets, f"mcp.{server}")
    for name, owner in wanted.items():
        if not environ.get(name):
            raise InputError(f"{owner} needs the secret {name}. Set that environment variable.")
    return tuple(wanted)

"""One specialist, ready to work: its models, tools and connections."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gavel.agents.imports import import_in_thread
from gavel.agents.models.endpoint import EndpointModel
from gavel.agents.models.model import Model
from gavel.agents.models.window import size
from gavel.agents.redaction import Redactor
from gavel.agents.runtime.resources import Resources
from gavel.agents.runtime.sandbox_need import needs_sandbox
from gavel.agents.runtime.scheduler import MAX_STEPS_AT_ONCE
from gavel.agents.runtime.specialist import Specialist
from gavel.agents.tools.tool import Tool, code_of, contained
from gavel.agents.tools.versions import versioned
from gavel.protocols.config import Config
from gavel.protocols.config.specialists import SpecialistConfig
from gavel.protocols.errors import InputError, UnavailableError
from gavel.protocols.files import MANIFEST, Blob
from gavel.protocols.messages import Offer, Profile
from gavel.protocols.rows import PAGE, Row

# Shorter keys are placeholders such as "ollama", and redacting those would mangle ordinary text.
_MIN_KEY_CHARS = 8
_KEPT_MANIFESTS = _KEPT_PAGES = 16
_SETUP_SECONDS = 300.0


@dataclass(eq=False, repr=False)
class Agent:
    specialist: Specialist
    resources: Resources
    models: Mapping[str, Model]
    extra_tools: Sequence[Tool] = ()
    setup: Any = None
    secrets: Sequence[str] = ()
    obstacle: str = ""
    """Why it cannot offer its skills on this machine, if it cannot."""

    def __post_init__(self) -> None:
        self.settings = settings_of(self.resources.config, self.specialist.name)
        self.redact = Redactor(self.secrets, self.resources.environ)
        tools = {tool.name: tool for tool in (*self.extra_tools, *self.specialist.tools)}
        approve = set(self.settings.approve)
        if unknown := approve - tools.keys() - {tool.full_name for tool in self.extra_tools}:
            raise InputError(
                f"specialists.{self.specialist.name}.approve: it has no tool {min(unknown)!r}; "
                f"its tools are: {', '.join(tools) or 'none'}"
            )
        self.tools = [
            replace(tool, approval=True) if approve & {name, tool.full_name} else tool
            for name, tool in tools.items()
        ]
        self._manifests: dict[Blob, dict[str, Blob]] = {}
        self._pages: dict[Blob, list[Row]] = {}
        self._paging = asyncio.Lock()
        self.calls: list[float] = []
        """The timeout of each call of a user's code that is under way."""
        self.on_call: Callable[[], None] = lambda: None
        self._adopted: dict[str, Tool] = {}
        self._adopting = asyncio.Lock()
        limits = {name: m.max_concurrency for name, m in self.resources.config.models.items()}
        self.gates = defaultdict(
            partial(asyncio.Semaphore, MAX_STEPS_AT_ONCE),
            {name: asyncio.Semaphore(limit) for name, limit in limits.items()},
        )
        """By model. The coordinator counts an award as one call, but a routine may make many."""

    async def adopt(self, tool: Tool) -> Tool:
        """A tool that a routine uses unlisted, with the version that its approvals hold for."""
        async with self._adopting:
            known = self._adopted.get(tool.name)
            if known is None or known.function != tool.function:
                made_of = (self.resources.config.plugins, self.settings.packages)
                (known,) = await asyncio.to_thread(versioned, [tool], *made_of)
                self._adopted[tool.name] = known
        return replace(tool, version=known.version)

    @contextmanager
    def calling(self, timeout_seconds: float) -> Iterator[None]:
        """Around a user's code, which may keep every other thread from running."""
        self.calls.append(timeout_seconds)
        try:
            self.on_call()
            yield
        finally:
            self.calls.remove(timeout_seconds)

    def profile(self) -> Profile:
        specialist, configs = self.specialist, self.resources.config.models
        instructions = specialist.instructions
        description = specialist.description or " ".join(instructions.split())[:160]
        # Nobody can tell beforehand what a user's routine calls, or what a delegate does.
        is_opaque = specialist.has_own_routine or bool(specialist.delegates)
        outward = [
            tool for tool in self.tools if tool.name != "install_packages" or not tool.is_own
        ]
        return Profile(
            specialist=specialist.name,
            description=(description + self._abilities()).strip(),
            skills=() if self.obstacle else tuple(specialist.skills),
            withheld=dict.fromkeys(specialist.skills, self.obstacle) if self.obstacle else {},
            slots=self.settings.slots,
            offers=tuple(
                Offer(
                    name,
                    m.price,
                    m.max_output_tokens,
                    configs[name].max_concurrency,
                    m.room,
                    m.guided,
                )
                for name, m in self.models.items()
            ),
            capability=self.settings.capability,
            prompt_bytes=len(instructions.encode()) + size((), [t.schema for t in self.tools]),
            has_effects=is_opaque or any(t.effect == "once" or t.approval for t in outward),
        )

    def _abilities(self) -> str:
        """What a planner must know of it, to give it the right work."""
        names = {tool.name for tool in self.tools}
        reads = not self.specialist.has_own_routine or "read_file" in names
        can = {
            "read files": reads,
            "search documents": "search_documents" in names,
            "write files": "write_file" in names,
            "run code": any(tool.needs_sandbox for tool in self.tools),
            f"delegate to {' and '.join(self.specialist.delegates)}": self.specialist.delegates,
        }
        listed = ", ".join(what for what, is_able in can.items() if is_able)
        return f" (Can {listed}.)" * bool(listed) + " (May be unable to read files.)" * (not reads)

    async def inputs(self, goal: str, manifest: Blob | None) -> dict[str, Blob]:
        if manifest is None:
            return {}
        if manifest not in self._manifests:
            inputs = MANIFEST.decode(await self.resources.files.get(goal, manifest))
            if len(self._manifests) >= _KEPT_MANIFESTS:
                self._manifests.clear()
            self._manifests[manifest] = inputs
        return self._manifests[manifest]

    async def rows(self, goal: str, page: Blob) -> list[Row]:
        async with self._paging:
            if page not in self._pages:
                if len(self._pages) >= _KEPT_PAGES:
                    del self._pages[next(iter(self._pages))]
                self._pages[page] = PAGE.decode(await self.resources.files.get(goal, page))
            return self._pages[page]


def calls_users_code(specialist: Specialist) -> bool:
    """Whether it has tools or checks from a plugin, or a routine that may call any tool."""
    tools = (code_of(tool.function) for tool in specialist.tools)
    functions = filter(callable, (*tools, *specialist.checks, specialist.routine))
    return any(not str(getattr(f, "__module__", "")).startswith("gavel.agents.") for f in functions)


def settings_of(config: Config, specialist: str) -> SpecialistConfig:
    return config.specialists.get(specialist) or SpecialistConfig()


def secret_values(config: Config, environ: Mapping[str, str], names: Sequence[str]) -> list[str]:
    """The values of these variables, and of all that the config names as holding a secret."""
    variables = [model.api_key_env for model in config.models.values()]
    variables += [config.memory.embedding_api_key_env, config.memory.weaviate_api_key_env]
    variables += [webhook.secret_env for webhook in config.webhooks.values()]
    keys = [environ.get(variable or "", "") for variable in variables]
    names = [*names, *(name for server in config.mcp.values() for name in server.secrets)]
    return [key for key in keys if len(key) >= _MIN_KEY_CHARS] + [environ.get(n, "") for n in names]


@asynccontextmanager
async def open_agent(
    specialist: Specialist, resources: Resources, secret_names: Sequence[str]
) -> AsyncIterator[Agent]:
    config, environ = resources.config, resources.environ
    settings = settings_of(config, specialist.name)
    secrets = secret_values(config, environ, (*secret_names, *specialist.secrets))
    # Before anything slow, so that the files are still those that were imported.
    tools = await asyncio.to_thread(versioned, specialist.tools, config.plugins, settings.packages)
    specialist = replace(specialist, tools=tools)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(resources.close)
        models = {}
        for name in settings.models or config.models:
            models[name] = EndpointModel(name, config.models[name], environ)
            stack.push_async_callback(models[name].close)
        extra_tools: Sequence[Tool] = ()
        if settings.mcp:
            toolset = await import_in_thread("gavel.agents.tools.mcp.toolset")
            servers = {name: config.mcp[name] for name in settings.mcp}
            listed = toolset.mcp_tools(servers, environ, [tool.name for tool in tools])
            extra_tools = await stack.enter_async_context(listed)
        setup = await _set_up(specialist, stack, Redactor(secrets, environ))
        obstacle = await _obstacle(specialist, resources)
        yield Agent(specialist, resources, models, extra_tools, setup, secrets, obstacle)


async def _set_up(specialist: Specialist, stack: AsyncExitStack, redact: Redactor) -> Any:
    setup, deadline = specialist.setup, asyncio.timeout(_SETUP_SECONDS)
    if setup is None:
        return None
    try:
        async with deadline:
            with contained():
                manager = setup if isinstance(setup, AbstractAsyncContextManager) else setup()
                return await stack.enter_async_context(manager)
    except Exception as error:
        late = f"it took over {_SETUP_SECONDS:g} s"
        problem = late if deadline.expired() else redact(f"{type(error).__name__}: {error}")
        raise UnavailableError(
            f"The setup of specialist {specialist.name!r} failed: {problem}"
        ) from None


async def _obstacle(specialist: Specialist, resources: Resources) -> str:
    """Only an agent that runs code pays for the trial run, and it keeps the sandbox found."""
    try:
        if needs_sandbox(specialist):
            await asyncio.to_thread(lambda: resources.sandbox)
    except UnavailableError as error:
        return str(error)
    return ""

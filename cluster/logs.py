"""Logs are JSON lines: in bounded files, or under `gavel serve` on stderr."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import structlog

MAX_FILE_BYTES = 5 * 2**20
OLDER_FILES = 2
# A shorter value would match ordinary words and numbers.
MIN_SECRET_CHARS = 8

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_secrets: set[str] = set()

# Made directly, so that it is no part of a calling program's tree of loggers.
_sink = logging.Logger("gavel", logging.INFO)
_sink.addHandler(logging.NullHandler())

_PROCESSORS: list[structlog.typing.Processor] = [
    structlog.stdlib.filter_by_level,
    structlog.contextvars.merge_contextvars,
    structlog.processors.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    structlog.processors.format_exc_info,
    structlog.processors.JSONRenderer(),
]


def get_logger(**context: Any) -> structlog.stdlib.BoundLogger:
    """A logger for code that may run in a user's program: silent until `log_to` is called."""
    return structlog.stdlib.BoundLogger(_sink, _PROCESSORS, context)


def log_to(folder: Path, name: str) -> None:
    """Send this process's logs, its libraries' too, to NAME.log. Only for Gavel's own processes."""
    folder.mkdir(parents=True, exist_ok=True)
    file = RotatingFileHandler(
        folder / f"{name}.log", maxBytes=MAX_FILE_BYTES, backupCount=OLDER_FILES, encoding="utf-8"
    )
    _log_through(file)


def log_to_stderr() -> None:
    _log_through(logging.StreamHandler())


@contextmanager
def copied_to(send: Callable[[str], object]) -> Iterator[None]:
    """Also hand each line to `send`, from whichever thread logs it."""
    handler = _Copier(send)
    handler.setFormatter(_JsonLines())
    for logger in (_sink, logging.root):
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in (_sink, logging.root):
            logger.removeHandler(handler)


def _log_through(handler: logging.Handler) -> None:
    handler.setFormatter(_JsonLines())
    _sink.handlers = [handler]
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    structlog.configure(
        processors=_PROCESSORS,
        logger_factory=lambda *_: _sink,
        wrapper_class=structlog.stdlib.BoundLogger,
    )


def hide(values: Iterable[str]) -> None:
    """Keep these values out of this process's logs."""
    for value in values:
        if len(value) >= MIN_SECRET_CHARS:
            _secrets.update((value, json.dumps(value)[1:-1]))


def hide_keys(environ: Mapping[str, str], names: Iterable[str | None]) -> None:
    """Hide the named variables, and any whose name says that it is secret."""
    named = set(names)
    hide(value for name, value in environ.items() if name in named or _SECRET_NAME.search(name))


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


class _Copier(logging.Handler):
    def __init__(self, send: Callable[[str], object]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(self.format(record))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.name != _sink.name:
            line = super().format(record)
            level = record.levelname.lower()
            fields = {"event": redact(line), "logger": record.name, "level": level}
            ids = structlog.contextvars.get_contextvars()
            return json.dumps(ids | fields | {"timestamp": self.formatTime(record)}, default=str)
        # The traceback is in the JSON already, and the base class would add it as plain lines.
        return redact(record.getMessage())

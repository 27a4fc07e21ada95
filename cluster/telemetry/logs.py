"""Logs are JSON lines: in bounded files, or under `gavel serve` on stderr."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import structlog
from structlog.stdlib import BoundLogger, ProcessorFormatter

from gavel.agents.redaction import Redactor

MAX_FILE_BYTES = 5 * 2**20
OLDER_FILES = 2

redact = Redactor((), os.environ)

# Made directly, so that it is no part of a calling program's tree of loggers.
_sink = logging.Logger("gavel", logging.INFO)
_sink.addHandler(logging.NullHandler())

log = BoundLogger(_sink, [ProcessorFormatter.wrap_for_formatter], {})
"""For code that may run in a user's program: silent until `log_to` is called."""


def _redacted(name: str, value: Any) -> Any:
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, dict):
        return {redact(str(key)): _redacted(str(key), inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(name, inner) for inner in value]
    # Its name may be all that shows a value to be a credential.
    text = redact(f"{name}={value if isinstance(value, str) else repr(value)}")
    return text.split("=", name.count("=") + 1)[-1]


_JSON_LINES = ProcessorFormatter(
    foreign_pre_chain=[structlog.stdlib.add_logger_name],
    processors=[
        ProcessorFormatter.remove_processors_meta,
        structlog.contextvars.merge_contextvars,
        structlog.processors.format_exc_info,
        # Before rendering, so that a line stays JSON whatever is taken out of it.
        lambda _, __, fields: {name: _redacted(name, value) for name, value in fields.items()},
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ],
)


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
def copied_to(send: Callable[[bytes], object]) -> Iterator[None]:
    """Also hand each line to `send`, from whichever thread logs it."""
    handler = _Copier(send)
    handler.setFormatter(_JSON_LINES)
    for logger in (_sink, logging.root):
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in (_sink, logging.root):
            logger.removeHandler(handler)


def _log_through(handler: logging.Handler) -> None:
    handler.setFormatter(_JSON_LINES)
    _sink.handlers = [handler]
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    structlog.configure(
        processors=[ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: _sink,
        wrapper_class=BoundLogger,
    )


def hide(values: Iterable[str]) -> None:
    """Keep these values out of this process's logs, like the secrets in its environment."""
    redact.add(values)


class _Copier(logging.Handler):
    def __init__(self, send: Callable[[bytes], object]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(self.format(record).encode())

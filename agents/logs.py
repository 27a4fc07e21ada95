"""A logger for code that also runs in users' programs, whose stdout is not ours to print on."""

from typing import Any

import structlog

_SILENT = structlog.wrap_logger(structlog.ReturnLogger(), processors=[lambda *_: ""])


class QuietLogger:
    """Says nothing until structlog has been configured, as it is in Gavel's own processes."""

    def __getattr__(self, level: str) -> Any:
        return getattr(structlog.get_logger() if structlog.is_configured() else _SILENT, level)


log = QuietLogger()

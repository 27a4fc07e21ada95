"""The open model that Gavel serves when no endpoint is configured: finding and fetching it."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from gavel.cluster.embedded.local_model.catalog import (
    MODELS,
    WAY_OUT,
    DownloadNews,
    readable_size,
)
from gavel.protocols.errors import UnavailableError

_QUIET_HUB = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


def installed_local_model(cache: Path) -> Path | None:
    """The best model that the cache holds, whole."""
    paths = (cache / "models" / model.file for model in MODELS)
    return next((path for path in paths if path.is_file()), None)


def describe(path: Path) -> str:
    return (
        f"Using the local model {path.stem}, which is free and private but small and slow. "
        "For a stronger one, set OPENAI_API_KEY, or pass --model with OPENAI_BASE_URL."
    )


def fetch_local_model(cache: Path, announce: Callable[[str], None]) -> Path:
    """The model's file. Downloads it if the cache has none, and else contacts nothing."""
    if path := installed_local_model(cache):
        return path
    folder = cache / "models"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "local-model.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                announce("Waiting for another Gavel, which is downloading the local model.")
                fcntl.flock(lock, fcntl.LOCK_EX)
            return installed_local_model(cache) or _download(folder, announce)
    except OSError as error:
        raise UnavailableError(
            f"Cannot store the local model in {folder}: {error.strerror}. "
            f"Set GAVEL_CACHE to a folder that you can write to. {WAY_OUT}"
        ) from error


def _download(folder: Path, announce: Callable[[str], None]) -> Path:
    # The hub's client takes its settings from the environment at import, so only a process of
    # its own can switch its telemetry off and leave the caller's environment and client alone.
    module = "gavel.cluster.embedded.local_model.download"
    log_path = folder / "local-model.log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(os.getpid()), str(folder.absolute())],
            env={**os.environ, **_QUIET_HUB},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            process_group=0,
        ) as process,
    ):
        try:
            _show(map(DownloadNews.model_validate_json, process.stdout or ()), announce)
        finally:
            process.kill()
    if path := installed_local_model(folder.parent):
        return path
    raise UnavailableError(f"The local model's download broke off; see {log_path}. {WAY_OUT}")


def _show(stream: Iterable[DownloadNews], announce: Callable[[str], None]) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    columns = (BarColumn(), DownloadColumn(), TimeRemainingColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, quarters_shown = bar.add_task(""), 0
    try:
        for news in stream:
            if news.failed:
                raise UnavailableError(news.text)
            if news.text:
                if bar.live.is_started:
                    bar.stop()
                announce(news.text)
            elif on_terminal:
                bar.update(task, completed=news.done_bytes, total=news.total_bytes)
                bar.start()
            elif (quarters := 4 * news.done_bytes // news.total_bytes) > quarters_shown:
                quarters_shown = quarters
                announce(f"  {25 * quarters}% of {readable_size(news.total_bytes)}")
    finally:
        if bar.live.is_started:
            bar.stop()

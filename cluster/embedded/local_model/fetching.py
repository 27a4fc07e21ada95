"""The open model that Gavel serves when no endpoint is configured: finding and fetching it."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from gavel.protocols.codec import Wire
from gavel.protocols.errors import UnavailableError

WAY_OUT = "To use another model instead, set OPENAI_API_KEY, or pass --model with OPENAI_BASE_URL."
_QUIET_HUB = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}


@dataclass(frozen=True)
class HubModel:
    repository: str
    downloads: tuple[str, ...]
    file: str
    """Its name in the cache. One that is not among the downloads is converted from them."""
    guided: bool = False
    """Whether it is too small to cite, or to choose its own steps."""

    @property
    def needs_conversion(self) -> bool:
        return self.file not in self.downloads


MODELS = (
    HubModel("Qwen/Qwen3-4B-GGUF", ("Qwen3-4B-Q4_K_M.gguf",), "Qwen3-4B-Q4_K_M.gguf"),
    HubModel(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"),
        "SmolLM2-1.7B-Instruct.gguf",
        guided=True,
    ),
)
"""The best first."""


class DownloadNews(Wire):
    """A line from the download's process: words for the user, or else its progress."""

    text: str = ""
    failed: bool = False
    done_bytes: int = 0
    total_bytes: int = 1


def readable_size(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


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
                bar.live.stop()
                announce(news.text)
            elif on_terminal:
                bar.update(task, completed=news.done_bytes, total=news.total_bytes)
                bar.start()
            elif (quarters := 4 * news.done_bytes // news.total_bytes) > quarters_shown:
                quarters_shown = quarters
                announce(f"  {25 * quarters}% of {readable_size(news.total_bytes)}")
    finally:
        bar.live.stop()

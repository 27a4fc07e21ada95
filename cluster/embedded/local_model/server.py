"""Start and stop the process that serves the local model."""

import http.client
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from gavel.cluster.embedded.local_model.catalog import CONTEXT_TOKENS, WAY_OUT
from gavel.protocols.config.models import ModelConfig
from gavel.protocols.errors import UnavailableError

KEY_VARIABLE = "GAVEL_LOCAL_MODEL_KEY"
START_SECONDS = 300


class LocalModelServer:
    """llama.cpp's server on loopback. Its methods block; `start` may be called again."""

    def __init__(self, path: Path, log_path: Path) -> None:
        self._path = path
        self._log_path = log_path
        self._key = secrets.token_urlsafe(32)
        self._port = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """None unless the server is running."""
        process = self._process
        return process.pid if process and process.poll() is None else None

    def start(self) -> tuple[ModelConfig, dict[str, str]]:
        """Wait until it answers. Returns its config, and the variable that holds its key."""
        self._port = self._port or _free_port()
        try:
            if self.pid is None:
                self._spawn()
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise
        config = ModelConfig(
            base_url=f"http://127.0.0.1:{self._port}/v1",
            model=self._path.stem,
            api_key_env=KEY_VARIABLE,
            input_usd_per_mtok=0,
            output_usd_per_mtok=0,
            context_tokens=CONTEXT_TOKENS,
            max_output_tokens=768,
            max_concurrency=1,
            tool_mode="json",
            timeout_seconds=1800,
        )
        return config, {KEY_VARIABLE: self._key}

    def stop(self) -> None:
        # It holds nothing worth saving, and a polite stop would wait for the current batch.
        if process := self._process:
            process.kill()
            process.wait()

    def _spawn(self) -> None:
        module = "gavel.cluster.embedded.local_model.process"
        arguments = [str(os.getpid()), str(self._path), str(self._port)]
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        with self._log_path.open("ab") as log:
            # A group of its own keeps Ctrl-C away. A session would also escape the niceness.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(self._key.encode())

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if self.pid is None:
                raise UnavailableError(
                    f"The local model's server ended as it started; see {self._log_path}. It may "
                    f"lack memory, or {self._path} may be damaged: delete that to download it "
                    f"again. {WAY_OUT}"
                )
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"The local model did not load within {START_SECONDS} s; see "
                    f"{self._log_path}. {WAY_OUT}"
                )
            time.sleep(0.1)

    def _answers(self) -> bool:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=5)) as connection:
            try:
                connection.request(
                    "GET", "/props", headers={"Authorization": f"Bearer {self._key}"}
                )
                return connection.getresponse().status == http.client.OK
            except (OSError, http.client.HTTPException):
                return False


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])

"""The process that serves the local model. Its key arrives on stdin."""

import os
import signal
import sys
from pathlib import Path
from typing import Any

import psutil

from gavel.cluster.embedded.local_model.catalog import CONTEXT_TOKENS
from gavel.cluster.nodes.processes import die_with

NICENESS = 5
"""Enough for heartbeats to go first, without starving the model on a busy machine."""


def _thread_count() -> int:
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    # A small virtual machine reports its two processors as one core, and is faster on both.
    return min(allowed, max(cores, 2))


def _configure(params: Any, path: Path, port: int, key: str) -> None:
    params.model.path = str(path)
    params.model_alias = {path.stem}
    params.hostnames = ["127.0.0.1"]
    params.port = port
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.offline = True
    params.n_ctx = CONTEXT_TOKENS
    params.n_parallel = 1
    params.enable_reasoning = 0
    params.default_template_kwargs = {"enable_thinking": "false"}
    params.cache_prompt = True
    # Specialists take turns, and each finds its own prompt here again.
    params.cache_ram_mib = min(2048, psutil.virtual_memory().total // 8 >> 20)
    # A client that has gone is noticed between batches.
    params.n_batch = params.n_ubatch = 256
    params.warmup = False
    for cpu in (params.cpuparams, params.cpuparams_batch):
        cpu.n_threads = _thread_count()
        cpu.poll = 0


def main() -> None:
    die_with(int(sys.argv[1]))
    os.nice(NICENESS)
    # A thread that spins while it waits takes the core from the thread that it waits for.
    # OpenMP reads this when the library loads.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import xllamacpp

    params = xllamacpp.CommonParams()
    _configure(params, Path(sys.argv[2]), int(sys.argv[3]), sys.stdin.read())
    # On a processor alone, flash attention slows the output down, the more the longer the prompt.
    kinds = xllamacpp.ggml_backend_dev_type
    if all(
        device["type"] == kinds.GGML_BACKEND_DEVICE_TYPE_CPU
        for device in xllamacpp.get_device_info()
    ):
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    server = xllamacpp.Server(params)
    print(f"Serving on {server.listening_address}", flush=True)
    while True:
        signal.pause()


if __name__ == "__main__":
    main()

"""The real llama.cpp server, on a tiny random model that the tests convert themselves."""

import http.client
import json
import os
import subprocess
import sys
from contextlib import closing, suppress
from urllib.parse import urlsplit

import gguf
import numpy as np
import psutil
import pytest

from gavel.cluster.embedded.local_model import gguf_conversion
from gavel.cluster.embedded.local_model.catalog import SMOLLM3
from gavel.cluster.embedded.local_model.fetching import fetch_local_model
from gavel.cluster.embedded.local_model.server import LocalModelServer
from gavel.cluster.embedded.nats_binary import default_cache
from gavel.protocols.errors import UnavailableError
from support.checkpoint import checkpoint_files, random_weights
from support.libgomp import break_libgomp
from support.waiting import blocking_until


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    for name, content in checkpoint_files().items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.setattr(gguf_conversion, "CHUNK_VALUES", 500)
    gguf_conversion.convert(tmp_path, tmp_path / "tiny.gguf", gguf_conversion.Quantization.Q8_0)
    return tmp_path / "tiny.gguf"


@pytest.fixture
def server(tiny, tmp_path):
    server = LocalModelServer(tiny, tmp_path / "logs" / "model.log")
    yield server
    server.stop()


def send(config, key, question="Hello", path="/v1/chat/completions", **options):
    connection = http.client.HTTPConnection(urlsplit(config.base_url).netloc)
    body = {"messages": [{"role": "user", "content": question}], "max_tokens": 4, **options}
    headers = {"Authorization": f"Bearer {key}"}
    connection.request("POST", path, json.dumps(body), headers)
    return closing(connection)


def ask(*arguments, **options):
    with send(*arguments, **options) as connection:
        return json.load(connection.getresponse())


def test_conversion_keeps_the_weights_and_pairs_the_rotary_rows(tiny):
    read = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(tiny).tensors}
    weights = random_weights()
    assert np.array_equal(read["output_norm.weight"], weights["model.norm.weight"])
    assert np.allclose(read["token_embd.weight"], weights["model.embed_tokens.weight"], atol=0.03)
    paired = [16 * head + 8 * half + n for head in range(4) for n in range(8) for half in (0, 1)]
    for letter, rows in (("q", paired), ("k", paired[:32]), ("v", slice(None))):
        original = weights[f"model.layers.0.self_attn.{letter}_proj.weight"]
        assert np.allclose(read[f"blk.0.attn_{letter}.weight"], original[rows], atol=0.03)


def test_it_answers_only_with_its_key_and_restarts_as_the_same_endpoint(server, tmp_path):
    config, variables = server.start()
    key, process = variables[config.api_key_env], psutil.Process(server.pid)
    assert ask(config, key)["usage"]["completion_tokens"] > 0
    assert ask(config, key)["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert ask(config, "wrong")["error"]["code"] == 401
    assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}
    assert key not in " ".join(process.cmdline()) + (tmp_path / "logs/model.log").read_text()
    assert process.nice() > os.nice(0)
    process.kill()
    blocking_until(lambda: server.pid is None)
    assert server.start() == (config, variables)
    assert "choices" in ask(config, key)
    pid = server.pid
    server.stop()
    assert server.pid is None and not psutil.pid_exists(pid)


def test_it_dies_with_a_killed_parent(tiny, tmp_path):
    script = (
        "import pathlib, sys, time\n"
        "from gavel.cluster.embedded.local_model.server import LocalModelServer\n"
        "server = LocalModelServer(*map(pathlib.Path, sys.argv[1:]))\n"
        "server.start(); print(server.pid, flush=True); time.sleep(60)"
    )
    command = [sys.executable, "-c", script, tiny, tmp_path / "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    with suppress(psutil.NoSuchProcess):
        blocking_until(lambda: child.status() == psutil.STATUS_ZOMBIE)


def test_a_damaged_file_is_named(server, tiny):
    tiny.write_bytes(tiny.read_bytes()[:1000])
    with pytest.raises(UnavailableError, match=r"tiny\.gguf may be damaged"):
        server.start()


def test_without_libgomp_the_package_is_named(server, tmp_path, monkeypatch):
    break_libgomp(tmp_path, monkeypatch)
    with pytest.raises(UnavailableError, match="apt-get install libgomp1"):
        server.start()


def test_smollm3_is_shown_its_calls_and_their_results_in_a_prompt_that_only_grows(tmp_path):
    for name, content in checkpoint_files("smollm3").items():
        (tmp_path / name).write_bytes(content)
    path = tmp_path / SMOLLM3.file
    gguf_conversion.convert(tmp_path, path, gguf_conversion.Quantization.Q8_0, "an old template")
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    calls = [
        {"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}}
        for id, arguments in (("a", '{"who": "Zoë"}'), ("b", "{}"))
    ]
    messages = [
        {"role": "system", "content": "Trace parcels."},
        {"role": "user", "content": "Where is it? /think"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "Lyon"},
        {"role": "tool", "tool_call_id": "b", "content": "Oslo"},
    ]
    server = LocalModelServer(path, tmp_path / "log")
    try:
        config, variables = server.start()
        key = variables[config.api_key_env]
        first, second = (
            ask(config, key, path="/apply-template", messages=part, tools=tools)["prompt"]
            for part in (messages[:2], messages)
        )
        settings = ask(config, key, path="/completion", prompt="a")["generation_settings"]
    finally:
        server.stop()
    turn = "<|im_start|>assistant\n<think>\n\n</think>\n"
    assert settings["temperature"] == pytest.approx(SMOLLM3.temperature)
    assert (config.tool_mode, config.guided) == ("native", False)
    assert "Trace parcels." in first and '{"name": "find"' in first and first.endswith(turn)
    assert second == first + (
        '<tool_call>\n{"name": "find", "arguments": {"who": "Zoë"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "find", "arguments": {}}\n</tool_call><|im_end|>\n'
        f"<|im_start|>user\nLyon<|im_end|>\n<|im_start|>user\nOslo<|im_end|>\n{turn}"
    )


@pytest.mark.model
@pytest.mark.timeout(3600)
def test_the_real_model_answers_and_drops_an_abandoned_request(tmp_path):
    log = tmp_path / "log"
    server = LocalModelServer(fetch_local_model(default_cache(), print), log)
    config, variables = server.start()
    key = variables[config.api_key_env]
    try:
        with send(config, key, max_tokens=4000, ignore_eos=True):
            blocking_until(lambda: "processing task" in log.read_text())
        blocking_until(lambda: "stop processing" in log.read_text())
        reply = ask(config, key, "What is the capital of France?", max_tokens=20, temperature=0)
    finally:
        server.stop()
    assert "cancel task" in log.read_text()
    assert "Paris" in reply["choices"][0]["message"]["content"]

"""A fake OpenAI-compatible endpoint on loopback, served from a thread of its own.

    with Endpoint(lambda request: "Paris") as endpoint:
        ModelConfig(base_url=endpoint.url, model="fake")

A handler takes a `Seen` and returns a str (the content), a dict or list (JSON content),
`calls(...)`, `Says(...)`, `error(...)` or `Raw(...)`. An async handler runs on the endpoint's
loop. A sync one runs in a worker thread, so it may block. If it raises, leaving the block raises.
A request for a stream gets one, unless the reply is `Raw`. Anthropic's and Gemini's paths are
served too, but only with `Raw` replies.
"""

import asyncio
import inspect
import json
import re
import socket
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from support.streams import completion_chunks, event_bytes, response_events

HONEST = object()
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass
class Raw:
    """A response exactly as given. An async iterator's bytes are sent as they come, and any other
    body that is neither bytes nor str is sent as JSON."""

    status: int = 200
    body: Any = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Says:
    """A well-formed reply. `usage` is (input, output) tokens, or None to leave it out."""

    content: str | None = None
    calls: tuple = ()
    cut_off: bool = False
    usage: Any = HONEST
    extra: dict = field(default_factory=dict)


def calls(*named):
    """Native tool calls, each a (name, arguments) pair. Arguments given as str are sent as is."""
    return Says(calls=named)


def error(status, message, *, code=None, param=None, headers=None):
    body = {"error": {"message": message, "code": code, "param": param}}
    return Raw(status, body, headers or {})


def in_turn(*replies):
    """A handler that gives these replies in order, and then repeats the last."""
    left = list(replies)

    async def handler(request):
        return left.pop(0) if len(left) > 1 else left[0]

    return handler


@dataclass
class Seen:
    """One request, read the same way for chat completions and the Responses API."""

    path: str
    headers: dict
    body: dict
    size: int

    @property
    def model(self):
        return self.body.get("model")

    @property
    def messages(self):
        if "messages" in self.body:
            return self.body["messages"]
        messages = []
        for item in self.body["input"]:
            if item.get("type") == "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant"})
                call = {"id": item["call_id"], "function": item}
                messages[-1].setdefault("tool_calls", []).append(call)
            elif item.get("type") == "function_call_output":
                result = {"tool_call_id": item["call_id"], "content": item["output"]}
                messages.append({"role": "tool", **result})
            elif "role" in item:
                content = item["content"]
                text = content if isinstance(content, str) else content[-1]["text"]
                messages.append({**item, "content": text})
        return messages

    @property
    def text(self):
        contents = (message.get("content") or "" for message in self.messages)
        return "\n".join(c if isinstance(c, str) else c[-1]["text"] for c in contents)

    @property
    def pictures(self):
        """The data of those in a chat request."""
        lists = (m["content"] for m in self.messages if isinstance(m.get("content"), list))
        urls = (part["image_url"]["url"] for parts in lists for part in parts[:-1])
        return [b64decode(url.partition(",")[2]) for url in urls]

    @property
    def tools(self):
        """The names of the tools offered natively."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def schema(self):
        chat = self.body.get("response_format", {}).get("json_schema", {})
        return (chat or self.body.get("text", {}).get("format", {})).get("schema")

    @property
    def tool_results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def cap(self):
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next((self.body[name] for name in names if name in self.body), None)


def defect_of(request):
    """Why OpenAI would refuse this request, if it would."""
    if not request.messages:
        return "'messages' must not be empty."
    names, unanswered, used = list(request.tools), set(), set()
    for message in request.messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return "A message with role 'tool' must answer a preceding 'tool_calls'."
            unanswered.remove(message["tool_call_id"])
            continue
        if unanswered:
            break
        if message.get("content") is None and not message.get("tool_calls"):
            return "A message needs content."
        for call in message.get("tool_calls", []):
            if not 0 < len(call["id"]) <= 40 or call["id"] in used:
                return "Each tool_call_id must be unique and of 1 to 40 characters."
            used.add(call["id"])
            unanswered.add(call["id"])
            names.append(call["function"]["name"])
    if unanswered:
        return "'tool_calls' must be followed by a message answering each tool_call_id."
    if not all(_NAME.fullmatch(name) for name in names):
        return "A function's name does not match the pattern."
    return None


class Endpoint:
    def __init__(self, handler=None, *, models=("fake",), host="127.0.0.1"):
        self._host = host
        self.handler = handler or in_turn("ok")
        self.models = models
        self.pages = {}
        """JSON by path, for other GET requests."""
        self.requests = []
        self.invalid = []
        """The defects of the requests that were refused before they reached the handler."""
        self.input_tokens = 0
        self.output_tokens = 0
        self._failures = []

    @property
    def tokens(self):
        return self.input_tokens + self.output_tokens

    def __enter__(self):
        listener = socket.create_server((self._host, 0))
        self.url = f"http://{self._host}:{listener.getsockname()[1]}/v1"
        self._workers = ThreadPoolExecutor(256)
        ready = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener, ready)), daemon=True
        )
        self._thread.start()
        assert ready.wait(30), "The fake endpoint did not start."
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join(30)
        self._workers.shutdown(wait=False, cancel_futures=True)
        if self._failures:
            raise self._failures[0]

    async def _serve(self, listener, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=64 * 1024 * 1024)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/v1/responses", self._complete)
        app.router.add_post("/v1/messages", self._complete)
        app.router.add_post("/v1/models/{method}", self._complete)
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_get("/{path:.*}", self._page)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096).start()
        ready.set()
        await self._stop.wait()
        await runner.cleanup()

    async def _list_models(self, incoming):
        if callable(self.models):
            return _response(self.models(incoming))
        if isinstance(self.models, Raw):
            return _response(self.models)
        return web.json_response({"data": [{"id": name} for name in self.models]})

    async def _page(self, incoming):
        page = self.pages.get(incoming.path)
        return _response(Raw(404, "Not found") if page is None else Raw(200, page))

    async def _complete(self, incoming):
        data = await incoming.read()
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        request = Seen(incoming.path_qs, headers, json.loads(data), len(data))
        self.requests.append(request)
        is_openai = incoming.path.endswith(("/completions", "/responses"))
        if defect := is_openai and defect_of(request):
            self.invalid.append(defect)
            return _response(error(400, defect))
        try:
            reply = await self._handle(request)
        except Exception as failure:
            self._failures.append(failure)
            reply = error(500, f"The test's handler raised {failure!r}")
        return _response(reply if isinstance(reply, Raw) else self._render(request, reply))

    async def _handle(self, request):
        handler = self.handler
        if inspect.iscoroutinefunction(handler):
            reply = await handler(request)
        else:
            reply = await self._loop.run_in_executor(self._workers, handler, request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Raw | Says):
            return reply
        return Says(reply if isinstance(reply, str) else json.dumps(reply))

    def _render(self, request, says):
        functions = [
            {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
            for name, given in says.calls
        ]
        usage = says.usage
        if usage is HONEST:
            written = (says.content or "") + "".join(call["arguments"] for call in functions)
            output = len(written.encode(errors="replace")) // 4 + 1
            usage = (request.size // 4, min(output, request.cap or output))
        if usage:
            self.input_tokens += usage[0]
            self.output_tokens += usage[1]
        is_chat = "messages" in request.body
        shape = _as_completion if is_chat else _as_response
        body = {"id": "fake", "model": request.model, **shape(says, functions, usage)}
        if not request.body.get("stream"):
            return Raw(200, body)
        if not is_chat:
            return streamed(*response_events(body))
        if not request.body.get("stream_options", {}).get("include_usage"):
            body.pop("usage", None)
        return streamed(*completion_chunks(body), "[DONE]")


def streamed(*events):
    return Raw(200, b"".join(map(event_bytes, events)), {"Content-Type": "text/event-stream"})


def _as_completion(says, functions, usage):
    message = {"role": "assistant", "content": says.content, **says.extra}
    if functions:
        message["tool_calls"] = [
            {"id": f"call_{position}", "type": "function", "function": function}
            for position, function in enumerate(functions)
        ]
    finish = "length" if says.cut_off else "tool_calls" if functions else "stop"
    body = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    if usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        body["usage"] = dict(zip(names, (*usage, sum(usage)), strict=True))
    return body


def _as_response(says, functions, usage):
    output = [{"type": "reasoning", **says.extra}] if says.extra else []
    if says.content is not None:
        parts = [{"type": "output_text", "text": says.content}]
        output.append({"type": "message", "role": "assistant", "content": parts})
    for position, function in enumerate(functions):
        output.append({"type": "function_call", "call_id": f"call_{position}", **function})
    body = {"status": "completed", "error": None, "output": output}
    if says.cut_off:
        body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if usage:
        body["usage"] = {"input_tokens": usage[0], "output_tokens": usage[1]}
    return body


def _response(raw):
    if inspect.isasyncgen(raw.body):
        return web.Response(status=raw.status, body=raw.body, headers=raw.headers)
    body = raw.body if isinstance(raw.body, bytes | str) else json.dumps(raw.body)
    headers = {"Content-Type": "application/json", **raw.headers}
    data = body if isinstance(body, bytes) else body.encode()
    return web.Response(status=raw.status, body=data, headers=headers)

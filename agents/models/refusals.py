"""What an endpoint's error means, in each provider's own words."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from gavel.agents.models.apis.dialect import Outgoing
from gavel.agents.models.parsing import object_of, objects_of
from gavel.protocols.config.models import ModelConfig

MAX_WAIT_SECONDS = 3600.0
_MAX_ERROR_CHARS = 4000

_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credit|balance|funds)|credit balance|billing[_ ]hard[_ ]limit"
    r"|billing_not_active|out of credits|more credits"
)
_BAD_KEY = re.compile(
    r"(invalid|incorrect)[_ ]api[_ ]key|api[_ ]key[_ ](not valid|invalid|expired)"
)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|model\b.{0,100}(not found|not exist|decommissioned)"
)
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|maximum (prompt|model|sequence) length|max_model_len"
    r"|(prompt|input|request|payload|messages?|conversation)( entity)?( is| was| are)? too "
    r"(long|large)|too many (input )?tokens(?! per)|input token count|reduce the length"
    r"|tokens \+ .max_new_tokens|exceed\w* .{0,40}(token limit|context)|input tokens exceed"
)
_STATED_WINDOW = re.compile(
    r"n_ctx\W{1,4}(\d+)|> ?(\d+) maximum|(\d+) maximum context|must be <= (\d+)"
    r"|context limit: \d+ \+ \d+ > (\d+)"
    r"|(?:context[_ ](?:length|window|size|limit)|(?:prompt|model|sequence) length|tokens allowed"
    r"|token limit|configured limit)(?: is| of| only|[ :=(])+(\d+)"
)
_STATED_CAP = re.compile(
    r"(?:at most|less than or equal to|<=|maximum value (?:is|of)|> |range of \w+ is \[1,)\W*(\d+)"
)
_CAP = re.compile(r"max_(completion_|output_)?tokens")
_TOO_HIGH = re.compile(r"too (large|high|big)|exceed|(greater|less) than|range|at most")
_WANTS_RESPONSES = re.compile(r"v1/responses|responses (api|endpoint)")
_TOOLS = re.compile(r"\btools\b|tool[_ ](choice|use|calling)|function[_ ]calling|tool calls are")
_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|mode)|text\.format|structured out|grammar"
)
_PROVIDER_FIELDS = re.compile(r"encrypted[_ ]content|\breasoning(_content|_details)?\b|'include'")
_RETRY_IN = re.compile(r"(?:try again|retry) in (\d+(?:\.\d+)?) ?(ms|s)")


class Refusal(NamedTuple):
    status: int
    message: str
    words: str
    """The message with the error's other fields, in lower case."""

    @property
    def is_rate_limit(self) -> bool:
        return self.status == 429 or (
            self.status == 200 and "rate limit" in self.words.replace("_", " ")
        )

    @property
    def is_overflow(self) -> bool:
        # A request above a whole minute's allowance gets a 429, but waiting will never admit it.
        if self.status == 429:
            return "request too large" in self.words
        return self.status == 413 or _OVERFLOW.search(self.words) is not None

    @property
    def stated_window_tokens(self) -> int | None:
        found = _STATED_WINDOW.search(re.sub(r"(?<=\d),(?=\d{3})", "", self.words))
        tokens = int(found[found.lastindex or 0]) if found else 0
        return tokens if tokens >= 256 else None

    def lower_cap(self, sent_tokens: int) -> int | None:
        """The output cap to try next, if it was the cap's value that was refused."""
        if self.status not in (400, 422) or not _CAP.search(self.words):
            return None
        found = _STATED_CAP.search(self.words)
        if found and 0 < int(found[1]) < sent_tokens:
            return int(found[1])
        return sent_tokens // 2 if _TOO_HIGH.search(self.words) and sent_tokens >= 512 else None


class StepDown(NamedTuple):
    change: dict[str, Any]
    """New values for fields of the `Dialect`."""
    notice: str


def refusal_in(status: int, body: object, text: str) -> Refusal | None:
    """The error in a response, if any. OpenRouter's come with HTTP 200, Gemini's in an array."""
    fields = next(iter(objects_of(body)), object_of(body))
    choice = next(iter(objects_of(fields.get("choices"))), {})
    error = fields.get("error") or choice.get("error")
    if status == 200 and not error and fields.get("object") != "error":
        if choice.get("finish_reason") != "error":
            return None
        error = "the reply broke off"
    details = object_of(error) or fields
    message = str(details.get("message") or details.get("detail") or error or text)
    code = str(details.get("code"))
    if status == 200 and re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    others = [f"{name}: {value}" for name, value in details.items() if name != "message" and value]
    words = " ".join([message[:_MAX_ERROR_CHARS], *others])[: 2 * _MAX_ERROR_CHARS].lower()
    return Refusal(status, message, words)


def fix_for_denial(refusal: Refusal, config: ModelConfig) -> str | None:
    """What the user must do, if no request can succeed until they do."""
    if refusal.status == 402 or _NO_CREDIT.search(refusal.words):
        return "Add credit to the account, or choose another model."
    if refusal.status in (401, 403) or _BAD_KEY.search(refusal.words):
        if config.api_key_env is None:
            return "No key was sent: set api_key_env to the name of a variable that holds one."
        return f"Check the key in {config.api_key_env}, and that it may use this model."
    if refusal.status < 500 and _NO_MODEL.search(refusal.words):
        return f"Check that the endpoint serves a model named {config.model!r}."
    if refusal.status in (404, 405):
        return "Check the model's name and base_url, which usually ends in /v1."
    if 300 <= refusal.status < 400:
        return "Gavel follows no redirect: set base_url to the final address."
    return None


def step_down(refusal: Refusal, sent: Outgoing, config: ModelConfig) -> StepDown | None:
    """How to do without the feature that was refused. Only one that was sent can be at fault."""
    words, dialect = refusal.words, sent.dialect
    # llama.cpp answers 500 when it lacks a flag or cannot build a grammar.
    is_setup = refusal.status == 500 and re.search("jinja|grammar|not support|unsupported", words)
    if refusal.status not in (200, 400, 404, 422, 501) and not is_setup:
        return None
    if config.api == "auto" and not dialect.responses_api and _WANTS_RESPONSES.search(words):
        return StepDown({"responses_api": True}, "now uses the Responses API")
    # A server that only disliked the value may ignore the other name, and so run uncapped.
    refuses_name = "max_tokens" in words and not _TOO_HIGH.search(words)
    if refuses_name and not dialect.responses_api and dialect.cap_field == "max_tokens":
        return StepDown({"cap_field": "max_completion_tokens"}, "now sends max_completion_tokens")
    if sent.temperature is not None and "temperature" in words:
        return StepDown({"temperature": False}, "now sends no temperature")
    if sent.schema is not None and _FORMAT.search(words):
        change = {"response_format": False, "schema_in_prompt": True}
        return StepDown(change, "now puts schemas in the prompt instead of response_format")
    if config.tool_mode == "auto" and refuses_tools(refusal, sent):
        return StepDown({"native_tools": False}, "now offers tools in JSON mode")
    echoes = dialect.responses_api or any(map(sent.extra_of, sent.messages))
    if dialect.provider_fields and echoes and _PROVIDER_FIELDS.search(words):
        return StepDown({"provider_fields": False}, "no longer sends the model's reasoning back")
    return None


def refuses_tools(refusal: Refusal, sent: Outgoing) -> bool:
    uses_tools = bool(sent.tools) or any(message.tool_calls for message in sent.messages)
    return uses_tools and _TOOLS.search(refusal.words) is not None


def wait_seconds(refusal: Refusal, headers: Mapping[str, str]) -> float:
    """How long the endpoint asks us to wait: Retry-After as seconds or a date, or its own words."""
    after, after_ms = headers.get("retry-after", ""), headers.get("retry-after-ms", "")
    seconds = 1.0 if refusal.status == 429 else 0.0
    if after_ms.replace(".", "", 1).isdecimal():
        seconds = float(after_ms) / 1000
    elif after.replace(".", "", 1).isdecimal():
        seconds = float(after)
    elif (date := parsedate_tz(after)) and date[0] <= 9999:
        seconds = mktime_tz(date) - time.time()
    elif found := _RETRY_IN.search(refusal.words):
        seconds = float(found[1]) / (1000 if found[2] == "ms" else 1)
    return min(max(seconds, 0.0), MAX_WAIT_SECONDS)

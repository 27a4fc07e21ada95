"""What an endpoint's error means, in each provider's own words."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from gavel.agents.models.apis.chat import error_in
from gavel.agents.models.apis.dialect import first_dialect
from gavel.agents.models.apis.shapes import Outgoing
from gavel.agents.models.parsing import clean, object_of, objects_of
from gavel.agents.models.window import excerpt
from gavel.protocols.config.models import ModelConfig

MAX_WAIT_SECONDS = 3600.0
_MAX_ERROR_CHARS = 4000
_MAX_QUOTED_BYTES = 500
# An error inside an HTTP 200 may have only a name.
_STATUS_BY_NAME = {
    "overloaded_error": 529,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "slow_down": 503,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "api_error": 500,
    "server_error": 500,
    "timeout_error": 504,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
}

_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|credit|balance|funds)|credit balance|billing[_ ]hard[_ ]limit"
    r"|billing_not_active|out of credits|more credits|credits are depleted|api usage limits"
    r"|spend(ing)?[_ ](limit|cap)"
)
_NO_ACCESS = re.compile(r"failed_precondition|(organization|account) has been (disabled|suspended)")
_DAILY_QUOTA = re.compile(r"per[ _-]?day|\bdaily\b")
_FLAGGED = re.compile(
    r"moderation|flagged|guardrail|content[ _-](policy|filter|safety)|prompt[ _]injection"
    r"|usage (polic|guideline)"
)
# Only a 403 makes these words plain. A 400 may use them of any field.
_BLOCKED = re.compile(
    r"firewall|\bwaf\b|attention required|you have been blocked"
    r"|\bcontent\b(?![-=])|safety|violates"
    r"|(request|prompt|content|input|message)( was| is| has been)? (blocked|rejected)"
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
    r"|tokens \+ .max_new_tokens|exceed\w* .{0,40}(token limit|context(?! cancel| deadline))"
    r"|input tokens exceed"
)
_STATED_WINDOW = re.compile(
    r"n_ctx\W{1,4}(\d+)|> ?(\d+) maximum|(\d+) maximum context|must be <= (\d+)"
    r"|context limit: \d+ \+ \d+ > (\d+)"
    r"|(?:context[_ ](?:length|window|size|limit)|(?:prompt|model|sequence) length|tokens allowed"
    r"|token limit|configured limit)(?: is| of| only|[ :=(])+(\d+)"
)
_STATED_CAP = re.compile(
    r"(?:at most|less than or equal to|<=|maximum value (?:is|of)|> |range of \w+ is \[1,"
    r"|\(inclusive\) to)\W*(\d+)( \(exclusive)?"
)
_CAP = re.compile(r"max_(completion_|output_)?tokens|maxoutputtokens")
_TOO_HIGH = re.compile(r"too (large|high|big)|exceed|(greater|less) than|range|at most")
_WANTS_RESPONSES = re.compile(r"v1/responses|responses (api|endpoint)")
_TOOLS = re.compile(r"\btools\b|tool[_ ](choice|use|calling)|function[_ ]calling|tool calls are")
_FORMAT = re.compile(
    r"response[_ ]format|json[_ ](schema|mode)|text\.format|structured out|grammar"
    r"|output[_ ](config\.)?format|response_?(json_?schema|mime_?type)|schemas? (is|contains) too"
)
_PROVIDER_FIELDS = re.compile(
    r"encrypted[_ ]content|\breasoning(_content|_details)?\b|'include'|signature"
    r"|thinking.? block|redacted_thinking"
)
_EFFORT = re.compile(
    r"effort|thinking[_ .]?(level|budget|config|type)|support (thinking|reasoning)|think value"
    r"|thinking (is not|cannot|can't)|only works in thinking mode|parameter: 'reasoning'"
)
_PICTURES = re.compile(r"image|\bvision|multi-?modal|mmproj|inline_?data|content\b.{0,40}\bstring")
_LACKS_FIELD = re.compile(r"missing|must be passed|required")
_SLIP = re.compile(r"tool_use_failed|output_parse_failed|error parsing tool call")
_RETRY_DELAY = re.compile(r"retrydelay\W+([\d.]+s)")
_RETRY_IN = re.compile(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|h|m|s))+)")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|h|m|s)")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def quote(text: str, key: str) -> str:
    """An endpoint's words, fit to show: short, on one line, and without the key."""
    text = clean(text).replace(key, "[key]") if key else clean(text)
    return " ".join(excerpt(text, _MAX_QUOTED_BYTES).split()).rstrip(".")


class Refusal(NamedTuple):
    status: int
    message: str
    words: str
    """The message with the error's other fields, in lower case."""
    generation: str = ""
    """What the model wrote, if the endpoint has withheld it."""

    @property
    def is_explicit(self) -> bool:
        """Whether the endpoint turned the request down, as against failing at it."""
        return 300 <= self.status < 500 or self.status in (503, 529)

    @property
    def is_slip(self) -> bool:
        return _SLIP.search(self.words) is not None

    @property
    def is_about_content(self) -> bool:
        if self.status == 403 and _BLOCKED.search(self.words) and "api key" not in self.words:
            return True
        return self.status in (200, 400, 403) and _FLAGGED.search(self.words) is not None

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
        if found and 0 < (most := int(found[1]) - bool(found[2])) < sent_tokens:
            return most
        return sent_tokens // 2 if _TOO_HIGH.search(self.words) and sent_tokens >= 512 else None


class StepDown(NamedTuple):
    change: dict[str, Any]
    """New values for fields of the `Dialect`."""
    notice: str


def refusal_in(status: int, body: object, text: str) -> Refusal | None:
    """The error in a response, if any. OpenRouter's come with HTTP 200, Gemini's in an array."""
    fields = next(iter(objects_of(body)), object_of(body))
    error = fields.get("error") or error_in(fields)
    if status == 200 and not error and fields.get("object") != "error":
        if fields.get("status") not in ("failed", "cancelled"):
            return None
        error = {"message": "the reply broke off", "code": 502}
    details = dict(object_of(error) or fields)
    generation = str(details.pop("failed_generation", None) or "")
    message = str(details.get("message") or details.get("detail") or error or text)
    others = [f"{name}: {value}" for name, value in details.items() if name != "message" and value]
    words = " ".join([message[:_MAX_ERROR_CHARS], *others])[: 2 * _MAX_ERROR_CHARS].lower()
    status = _status_meant(details, words) if status == 200 else status
    return Refusal(status, message, words, generation)


def _status_meant(details: Mapping[str, Any], words: str) -> int:
    for field in ("code", "status_code", "status", "type"):
        value = str(details.get(field))
        if re.fullmatch(r"[45]\d\d", value):
            return int(value)
        if value in _STATUS_BY_NAME:
            return _STATUS_BY_NAME[value]
    if "rate limit" in words.replace("_", " "):
        return 429
    return 503 if "overloaded" in words else 200


def fix_for_denial(refusal: Refusal, config: ModelConfig) -> str | None:
    """What the user must do, if no request can succeed until they do."""
    if refusal.status == 402 or _NO_CREDIT.search(refusal.words):
        return "Add credit to the account, raise its limit, or choose another model."
    if refusal.status == 400 and _NO_ACCESS.search(refusal.words):
        return "Settle that with the provider, or choose another model."
    # OpenAI's and Groq's daily quotas refill bit by bit, and they say when. Gemini's does not.
    refills = "try again in" in refusal.words
    if refusal.status == 429 and _DAILY_QUOTA.search(refusal.words) and not refills:
        return "The day's quota is used up: raise it, choose another model, or resume tomorrow."
    if refusal.status in (401, 403) or _BAD_KEY.search(refusal.words):
        if config.api_key_env is None:
            return "No key was sent: set api_key_env to the name of a variable that holds one."
        return f"Check the key in {config.api_key_env}, and that it may use this model."
    if refusal.status < 500 and _NO_MODEL.search(refusal.words):
        return f"Check that the endpoint serves a model named {config.model!r}."
    if refusal.status in (404, 405):
        version = "/v1beta" if first_dialect(config).api == "gemini" else "/v1"
        return f"Check the model's name, api and base_url, which usually ends in {version}."
    if 300 <= refusal.status < 400:
        return "Gavel follows no redirect: set base_url to the final address."
    return None


def fix_for_effort(refusal: Refusal, sent: Outgoing) -> str | None:
    if sent.effort and refusal.status in (200, 400, 422) and _EFFORT.search(refusal.words):
        return f'Change reasoning_effort from "{sent.effort}" to one that it has, or remove it.'
    return None


def step_down(
    refusal: Refusal, sent: Outgoing, config: ModelConfig, *, in_stream: bool
) -> StepDown | None:
    """How to do without the feature that was refused. Only one that was sent can be at fault."""
    words, dialect, is_chat = refusal.words, sent.dialect, sent.dialect.api == "chat"
    if (
        sent.pictures
        and refusal.status in (200, 400, 404, 415, 422, 500)
        and _PICTURES.search(words)
    ):
        return StepDown({"sees": False}, "now sends it no pictures")
    # llama.cpp answers 500 when it lacks a flag or cannot build a grammar.
    is_setup = re.search("jinja|grammar|not support|unsupported|with stream", words)
    if refusal.status not in (200, 400, 404, 422, 501) and not (refusal.status == 500 and is_setup):
        return None
    if config.api == "auto" and is_chat and _WANTS_RESPONSES.search(words):
        return StepDown({"api": "responses"}, "now uses the Responses API")
    if sent.effort and not dialect.thinks_by_budget and _lacks_levels(words, dialect.api):
        return StepDown({"thinks_by_budget": True}, "now gives the effort as a number of tokens")
    if fix_for_effort(refusal, sent):
        return None
    if dialect.stream and not in_stream:
        if is_chat and dialect.stream_options and re.search("stream_options|include_usage", words):
            return StepDown({"stream_options": False}, "now sends no stream_options")
        if re.search(r"\bstream(ing|generatecontent)?\b", words) and not _NO_MODEL.search(words):
            return StepDown({"stream": False}, "now asks for whole replies")
    if dialect.caching and re.search("cache_control|prompt_cache", words):
        return StepDown({"caching": ""}, "no longer asks for caching")
    # A server that only disliked the value may ignore the other name, and so run uncapped.
    refuses_name = "max_tokens" in words and not _TOO_HIGH.search(words)
    if refuses_name and is_chat and dialect.cap_field == "max_tokens":
        return StepDown({"cap_field": "max_completion_tokens"}, "now sends max_completion_tokens")
    if sent.temperature is not None and "temperature" in words:
        return StepDown({"temperature": False}, "now sends no temperature")
    if sent.schema is not None and _FORMAT.search(words):
        change = {"response_format": False, "schema_in_prompt": True}
        return StepDown(change, "now puts schemas in the prompt instead of response_format")
    if is_chat and (step := _mend_history(words, sent)):
        return step
    echoes = dialect.api == "responses" or any(map(sent.extra_of, sent.messages))
    blames_echo = dialect.provider_fields and echoes and _PROVIDER_FIELDS.search(words)
    if config.tool_mode == "auto" and refuses_tools(refusal, sent) and not blames_echo:
        return StepDown({"native_tools": False}, "now offers tools in JSON mode")
    if blames_echo:
        return StepDown({"provider_fields": False}, "no longer sends the model's reasoning back")
    return None


def _lacks_levels(words: str, api: str) -> bool:
    if api == "anthropic":
        return re.search(r"adaptive( thinking is not supported|. found)", words) is not None
    return api == "gemini" and "thinking level is not supported" in words


def _mend_history(words: str, sent: Outgoing) -> StepDown | None:
    """For a model that makes Mistral's, DeepSeek's or Gemini's demands under another name."""
    if sent.dialect.user_after_tool and re.search(r"role .user. after role .tool.", words):
        return StepDown({"user_after_tool": False}, "now puts a reply between a result and a note")
    if not sent.dialect.stand_in and _LACKS_FIELD.search(words):
        for stand_in in ("reasoning_content", "signature"):
            if stand_in in words:
                return StepDown({"stand_in": stand_in}, f"now sends a stand-in for {stand_in}")
    return None


def refuses_tools(refusal: Refusal, sent: Outgoing) -> bool:
    uses_tools = bool(sent.tools) or any(message.tool_calls for message in sent.messages)
    return uses_tools and _TOOLS.search(refusal.words) is not None


def wait_seconds(refusal: Refusal, headers: Mapping[str, str]) -> float:
    """How long the endpoint asks us to wait: by Retry-After or in its own words. Else 0."""
    after, after_ms = headers.get("retry-after", ""), headers.get("retry-after-ms", "")
    seconds = 0.0
    if after_ms.replace(".", "", 1).isdecimal():
        seconds = float(after_ms) / 1000
    elif after.replace(".", "", 1).isdecimal():
        seconds = float(after)
    elif (date := parsedate_tz(after)) and date[0] <= 9999:
        seconds = mktime_tz(date) - time.time()
    elif found := _RETRY_DELAY.search(refusal.words) or _RETRY_IN.search(refusal.words):
        seconds = sum(float(n) * _UNIT_SECONDS[unit] for n, unit in _DURATION.findall(found[1]))
    return min(max(seconds, 0.0), MAX_WAIT_SECONDS)

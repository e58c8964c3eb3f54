"""Every provider's way of saying no, sorted into the few kinds that the harness acts on."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

from agent.provider import Failure, ProviderError
from agent.providers.parts import named_in
from agent.text import one_line

_LINE_WIDTH = 320  # the longest recorded message that is useful to its end

_OVERFLOW = re.compile(
    r"prompt (is )?too long|context_length_exceeded|exceed_context_size|request_too_large|input is too long"
    r"|exceeds? the (available |model's |maximum )*context|maximum (context|prompt|model) length|ContextWindowExceeded"
    r"|exceed(ed)? (max )?context (length|limit)|exceeds the maximum number of tokens|greater than the context length"
    r"|reduce the length of the messages|exceeded model token limit|input tokens exceed the configured limit"
    r"|prompt exceeds max length|maximum allowed input length|longer than the model.?s context length"
    r"|token count of \d+ exceeds the limit|max_prompt_tokens_exceeded|context[ _]window[ _]exceed"
    r"|range of input length should be|but the configured context size is|too many (input|prompt) tokens",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"(?:tokens > |\d > |(?:context|prompt|model) length (?:is|of) (?:only )?|context size \(|tokens allowed \("
    r"|configured limit of |Max Input Tokens=|allowed input length of |context length \(|exceeds the limit of "
    r"|input length should be \[\d+, ?|context size is |too large for model with )(\d[\d,]*)",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"spend_limit|credit_balance|credit balance|insufficient[_ ](quota|credits|balance)|billing_error|usage limits"
    r"|budget_exceeded|budget has been exceeded|usage_limit_(exceeded|reached)",
    re.IGNORECASE,
)
_ACCOUNT = re.compile(r"anthropic-workspace-id|user_not_eligible|API key not valid|Incorrect API key")
_POLICY = re.compile(r"(cyber|bio)_policy|policy_violation|content_filter|violating our usage polic", re.IGNORECASE)
_IMAGE_CODE = re.compile(r"(\w+_)?image(_\w+)?")
_HISTORY = re.compile(
    r"bound to a different conversation|invalid `?signature|`(redacted_)?thinking`.* cannot be modified"
    r"|ids were found without|unexpected `?tool_use_id|No tool (call|output) found|without its required"
    r"|invalid_encrypted_content|must be followed by tool messages|must be a response to a prec"
    r"|reasoning_content.*(passed back|missing)|Missing `?reasoning_content",
    re.IGNORECASE,
)
_IMAGE = re.compile(r"(?<![a-z])images?(?![a-z])|multimodal", re.IGNORECASE)
_MODEL = re.compile(
    r"model_not_found|not a valid model|invalid model|model identifier is invalid|unknown model"
    r"|model\b.{0,120}(not found|does not exist)|^model: ",
    re.IGNORECASE,
)
_SERVICE = re.compile(r"service_tier|\bspeed\b|fast.mode", re.IGNORECASE)
_WAIT = re.compile(r"(?:[Tt]ry again|[Rr]etry|[Rr]esets?) in ((?:[\d.]+[hms] ?)+)\b")  # such as 7m12.5s
_UNIT_S = {"h": 3600, "m": 60, "s": 1}
_MOMENT = re.compile(  # only with its zone
    r"(?:resets? at|regain access on) (\d{4}-\d\d-\d\d)(?:T| at | )(\d\d:[\d:.]+) ?(Z|UTC|[+-]\d\d:?\d\d)"
)
_LONGEST_LIMIT_S = 32 * 86_400  # no limit runs for more than a month, so a later time is a mistake
_KEY = re.compile(r"\bsk-[\w*.-]{8,}")

# Inside a 200 stream only the error's type tells what its status would have been.
_STATUS_OF = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_request": 400,
    "validationException": 400,
    "data_residency_mismatch": 400,
    "subscription_sharing_unsupported_capability": 400,
    "throttlingException": 429,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
_LEADS: dict[Failure, str] = {
    "auth": "Access was refused",
    "quota": "The account is out of credit or over its limit",
    "model": "The endpoint does not know this model; check --model",
    "overflow": "The prompt does not fit the model's window",
    "history": "The provider rejected the history",
    "image": "The provider rejected an image",
    "refused": "The provider refused the request under its usage policy",
    "invalid": "The provider rejected the request",
    "transient": "The provider failed",
}


def classify(status: int, body: object, headers: Mapping[str, str] | None = None) -> ProviderError:
    """`body` is parsed JSON or plain text. The status is 200 for an error that came inside a stream."""
    message, fields = _read(body)
    if status == 200:
        stated = (fields.get("status_code"), fields.get("code"))
        named = (_STATUS_OF.get(str(fields.get(name))) for name in ("type", "code"))
        status = next((code for code in (*stated, *named) if isinstance(code, int) and code >= 400), 200)
    evidence = " ".join([message[:4000], *(str(fields.get(name, "")) for name in ("type", "code", "details"))])
    kind = "image" if _IMAGE_CODE.fullmatch(str(fields.get("code"))) else _kind(status, evidence)
    about = f"{evidence} {fields.get('param') or ''}"
    lead = _LEADS[kind]
    in_bytes = kind == "overflow" and status == 413 and "token" not in evidence.lower()
    if in_bytes:
        lead = "The request has too many bytes"
    elif kind == "transient" and status in (413, 429):
        lead = "Rate limited"
    elif kind == "invalid" and _SERVICE.search(about):  # a change of price and cache is not ours to decide
        lead = "This model or account lacks the service that was asked for; use /service, or leave out its flag"
    elif kind == "invalid" and status in (404, 405):
        lead = "Nothing is served at this path; check the base URL and the protocol"
    said = one_line(_KEY.sub("[key]", message), _LINE_WIDTH) or "no reason given"
    stated_limit = _LIMIT.search(evidence) if kind == "overflow" else None
    return ProviderError(
        kind,
        f"{lead} ({said})" if status == 200 else f"{lead} ({status}: {said})",
        retry_after_s=_wait_named(headers or {}, fields, message[:4000]),
        limit=int(stated_limit[1].replace(",", "")) if stated_limit else None,
        in_bytes=in_bytes,
        parts=named_in(about) if kind in ("invalid", "model", "image") else (),  # the last two are loose guesses
    )


def _read(body: object) -> tuple[str, Mapping[str, object]]:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return str(body or ""), {}
    error = body.get("error") or body.get("detail") or body
    if not isinstance(error, dict):
        return str(error), body
    message = str(error.get("message") or json.dumps(error))
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        message += f": {metadata['raw']}"  # OpenRouter keeps the upstream reason here
    return message, error


def _kind(status: int, evidence: str) -> Failure:
    if status == 402 or _QUOTA.search(evidence):
        return "quota"
    if _POLICY.search(evidence):
        return "refused"
    if status in (401, 403) or _ACCOUNT.search(evidence):
        return "auth"
    # Bedrock answers 424 when the model fails, and `tool_use_failed` is one bad sample from the model.
    if status in (408, 409, 424, 429) or "tool_use_failed" in evidence:
        return "transient"
    if status == 413 and "rate_limit_exceeded" in evidence:  # Groq's limit of tokens a minute
        return "transient"
    if status == 413 or _OVERFLOW.search(evidence):
        return "overflow"
    if _HISTORY.search(evidence):
        return "history"
    # llama.cpp answers 500 to two things that no retry cures.
    if "Failed to parse tool call arguments" in evidence:
        return "history"
    if "image input is not supported" in evidence:
        return "image"
    if status == 200 or status >= 500:
        return "transient"
    if _MODEL.search(evidence):
        return "model"
    return "image" if _IMAGE.search(evidence) else "invalid"


def _wait_named(headers: Mapping[str, str], fields: Mapping[str, object], message: str) -> float | None:
    """The seconds until the request may work, wherever the refusal says so. Its body knows more than its headers."""
    from email.utils import parsedate_to_datetime

    now, after = time.time(), headers.get("retry-after", "")
    moment, wait = _MOMENT.search(message), _WAIT.search(message)
    readings: tuple[Callable[[], float | None], ...] = (
        lambda: float(str(fields.get("resets_in_seconds"))),
        lambda: float(str(fields.get("resets_at"))) - now,
        lambda: moment and datetime.fromisoformat(moment.expand(r"\1T\2\3").replace("UTC", "Z")).timestamp() - now,
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(after),
        lambda: parsedate_to_datetime(after).timestamp() - now,
        lambda: wait and sum(float(n) * _UNIT_S[unit] for n, unit in re.findall(r"([\d.]+)(\w)", wait[1])),
    )
    for reading in readings:
        with suppress(ValueError, OverflowError):
            if (seconds := reading()) is not None and seconds <= _LONGEST_LIMIT_S:
                return max(0.0, seconds)
    return None

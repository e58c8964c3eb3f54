"""What the real providers reject, in their own words where those are known."""

import base64
import functools
import io
import itertools
import json
import re
import zlib

from tests.fake.prompt import Refusal

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_FIELDS = {
    "messages": "model tools system messages max_tokens stream thinking output_config diagnostics cache_control "
    "tool_choice metadata stop_sequences speed",
    "responses": "model tools instructions input max_output_tokens stream store reasoning include tool_choice text "
    "prompt_cache_key prompt_cache_options parallel_tool_calls service_tier max_tool_calls",
    "chat": "model tools messages max_tokens max_completion_tokens stream stream_options reasoning_effort tool_choice "
    "prompt_cache_key parallel_tool_calls temperature",
}
_UNANSWERED = {
    "messages": "`tool_use` ids were found without `tool_result` blocks immediately after: {}",
    "responses": "No tool output found for function call {}.",
    "chat": "An assistant message with 'tool_calls' must be followed by tool messages responding to each id: {}",
}
_UNASKED = {
    "messages": "unexpected `tool_use_id` found in `tool_result` blocks: {}",
    "responses": "No tool call found for function call output with call_id {}.",
    "chat": "Messages with role 'tool' must be a response to a preceding message with 'tool_calls': {}",
}
BOUND_ELSEWHERE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def check(seen, body, spec, window, flavour):
    own = ("thinking", "tool_stream") if flavour == "zai" else ()
    if unknown := body.keys() - {*_FIELDS[seen.dialect].split(), *own}:
        raise Refusal(f"{min(unknown)}: Extra inputs are not permitted")
    if not any(block.role == "user" for block in seen.blocks):
        raise Refusal("at least one user message is required")
    if len(set(seen.tools)) < len(seen.tools) or not all(map(_NAME.fullmatch, seen.tools)):
        raise Refusal("tools: names must be unique and match ^[a-zA-Z0-9_-]{1,64}$")
    _pairing(seen)
    _images(seen)
    _effort_changes(seen, spec)
    {"messages": _messages, "responses": _responses, "chat": _chat}[seen.dialect](seen, body, spec, flavour)
    if spec.vendor == "anthropic":
        _claude(seen, spec)
    output = body.get("max_tokens") or body.get("max_output_tokens") or body.get("max_completion_tokens") or 0
    if output < 0 or (spec.vendor and output > spec.max_output):
        raise Refusal(f"max_tokens: {output} is outside the range of 0 to {spec.max_output}")
    shared = not spec.vendor and flavour in ("vllm", "openrouter", "deepseek")
    if seen.tokens + output * shared > window and (spec.vendor or flavour != "ollama"):
        raise overflow(seen, spec, window, flavour, output)


def overflow(seen, spec, window, flavour, output=0):
    if spec.vendor == "anthropic":
        return Refusal(f"prompt is too long: {seen.tokens} tokens > {window} maximum")
    if spec.vendor == "openai":
        return Refusal("Your input exceeds the context window of this model.", code="context_length_exceeded")
    if flavour == "llama.cpp":
        return Refusal(f"request ({seen.tokens} tokens) exceeds the available context size ({window} tokens)")
    return Refusal(
        f"This model's maximum context length is {window} tokens. However, you requested {seen.tokens + output} "
        f"tokens ({seen.tokens} in the messages, {output} in the completion)."
    )


def _pairing(seen):
    waiting, used, role = set(), set(), ""
    for block in seen.blocks:
        if block.kind == "result":
            if block.id not in waiting:
                raise Refusal(_UNASKED[seen.dialect].format(block.id))
            waiting.remove(block.id)
        elif waiting and not role == block.role == "assistant" and not (block.kind == "image" and block.id):
            break
        if block.kind == "call":
            if block.id in used or not _NAME.fullmatch(block.id) or not _NAME.fullmatch(block.name):
                raise Refusal(f"tool call ids must be unique, and ids and names well formed: {block.id}")
            if not _is_object(block.text):
                raise Refusal("Failed to parse tool call arguments as JSON", 500 if seen.dialect == "chat" else 400)
            used.add(block.id)
            waiting.add(block.id)
        role = block.role
    if waiting:
        raise Refusal(_UNANSWERED[seen.dialect].format(min(waiting)))


@functools.lru_cache(maxsize=50_000)
def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _effort_changes(seen, spec):
    kinds = [block.kind for block in seen.blocks]
    if "effort" not in kinds:
        return
    if seen.dialect == "messages" and "mid-conversation-output-config-2026-07-01" not in seen.headers.get(
        "anthropic-beta", ""
    ):
        raise Refusal("messages.1.output_config: Extra inputs are not permitted")
    if not spec.moves_effort:
        raise Refusal("This model supports neither per-turn effort nor 'configuration_update'.")
    if ("effort", "effort") in itertools.pairwise(kinds):
        raise Refusal("Two updates of the configuration cannot be adjacent.")


def optional_parts(seen, refuses):
    """An endpoint that lacks some field. `refuses` maps text in a body to the refusal: a message, or a Refusal."""
    for text, refusal in refuses.items():
        if text.encode() in seen.raw:
            raise Refusal(refusal) if isinstance(refusal, str) else refusal


def _images(seen):
    sides = [_longest_side(block.opaque) for block in seen.blocks if block.kind == "image"]
    if sides and max(sides) > (2000 if len(sides) > 20 else 8000):
        raise Refusal("At least one of the image dimensions exceed max allowed size")


@functools.lru_cache(maxsize=1000)
def _longest_side(url):
    from PIL import Image

    head, _, data = url.partition(";base64,")
    try:
        image = Image.open(io.BytesIO(base64.b64decode(data, validate=True)), formats=("PNG", "JPEG", "GIF", "WEBP"))
    except (OSError, ValueError):
        raise Refusal("Could not process image") from None
    if head != f"data:{image.get_format_mimetype()}" or len(data) > 10_000_000:
        raise Refusal("Image does not match the provided media type, or exceeds 10 MB")
    return max(image.size)


def _claude(seen, spec):
    lifetimes = list(seen.marks.values())
    if len(lifetimes) > 4:
        raise Refusal(f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}.")
    if lifetimes != sorted(lifetimes, reverse=True):
        raise Refusal("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")
    if any(seen.blocks[at].kind == "thinking" for at in seen.marks):
        raise Refusal("thinking.cache_control: Extra inputs are not permitted")
    if spec.adaptive and seen.blocks[-1].role == "assistant" and not seen.resumes_pause:
        raise Refusal("This model does not support assistant message prefill. End with a user message.")
    for block in seen.blocks:
        if (block.kind == "text" or block.is_error) and (not block.text or block.text.isspace()):
            raise Refusal("messages: text content blocks must be non-empty")
    for block, (binding, before) in zip(seen.blocks, _bindings(seen.blocks), strict=False):
        if block.kind == "thinking" and (block.opaque or seen.dialect == "messages"):
            own, bound_to, followed = [*block.opaque.split("."), "", ""][:3]
            if own != _crc(block.text):
                raise Refusal("Invalid `signature` in `thinking` block")
            if spec.binds and (bound_to != binding or before not in ("", followed)):
                raise Refusal(BOUND_ELSEWHERE)


def _crc(text):
    return f"{zlib.crc32(text.encode()):x}"


def _bindings(blocks):
    """Before each block, and after the last: a hash of all but the thinking, and one of the latest thinking."""
    binding, before = 0, ""
    for block in blocks:
        yield str(binding), before
        if block.kind == "thinking":
            before = _crc(block.opaque)
        else:
            binding = hash((binding, block.digest))
    yield str(binding), before


def signature(seen, thinking):
    """Thinking may leave from the start of a history or from its end, but not from its middle."""
    *_, (binding, before) = _bindings(seen.blocks)
    return f"{_crc(thinking)}.{binding}.{before}"


def _messages(seen, body, spec, flavour):
    thinking = body.get("thinking", {})
    if "max_tokens" not in body:
        raise Refusal("max_tokens: Field required")
    if body["messages"][0]["role"] == "system":
        raise Refusal("messages.0: use the top-level `system` parameter")
    if seen.prewarm and (body.get("stream") or thinking.get("type") == "enabled"):
        raise Refusal("max_tokens: 0 cannot be used with streaming or with thinking.type: enabled")
    if thinking and thinking["type"] != ("adaptive" if spec.adaptive else "enabled"):
        raise Refusal(f"thinking.type.{thinking['type']} is not supported for this model")
    if "budget_tokens" in thinking and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        raise Refusal("`max_tokens` must be greater than `thinking.budget_tokens`, which is at least 1024")
    effort = body.get("output_config", {}).get("effort")
    if effort and not (spec.adaptive and effort in ("low", "medium", "high", "xhigh", "max")):
        raise Refusal(f"This model does not support effort level '{effort}'.")
    if not spec.vendor and "diagnostics" in body:
        raise Refusal("diagnostics: Extra inputs are not permitted")


def _responses(seen, body, spec, flavour):
    if any(
        '"strict"' not in block.text for block in seen.blocks if block.kind == "tool" and block.name != "web_search"
    ):
        raise Refusal("Invalid schema for function: 'additionalProperties' is required to be supplied and to be false")
    if body.get("max_output_tokens", 16) < 16:
        raise Refusal("Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16")
    options = body.get("prompt_cache_options", {})
    if len({*seen.marks} | (set() if options.get("mode") == "explicit" else {len(seen.blocks) - 1})) > 4:
        raise Refusal("At most 4 prompt cache breakpoints may be written in one request")
    if not spec.vendor and (options or seen.marks):
        raise Refusal("prompt_cache_options: Extra inputs are not permitted")
    for before, item in itertools.pairwise([{}, *body["input"], {}]):
        spoken = item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning")
        if before.get("type") == "reasoning":
            if not spoken or (spec.vendor and "id" in before and "id" not in item):
                raise Refusal("Item of type 'reasoning' was provided without its required following item.")
            if spec.vendor and not before.get("encrypted_content"):
                raise Refusal("Item not found. Items are not persisted when `store` is set to false.", 404)
        elif item.get("id", "").endswith("_reasoned") and "id" not in before:
            raise Refusal(f"Item '{item['id']}' was provided without its required 'reasoning' item.")
        if item.get("type") == "message" and "id" in item and isinstance(item["content"], str):
            raise Refusal("Invalid type for 'content': expected an array of output parts, but got a string.")


def withheld(seen, body):
    """From 6.2 on, reasoning is set aside in silence once a call ahead of it has come back without its status."""
    changed, found = False, []
    for item in body.get("input", ()) if re.match(r"gpt-6\.[2-9]", seen.model) else ():
        changed |= item.get("type") == "function_call" and item.get("status") != "completed"
        if changed and item.get("type") == "reasoning":
            found.append({"type": "reasoning", "action": "removed", "reason": "prefix_mismatch", "id": item.get("id")})
    return found


def _chat(seen, body, spec, flavour):
    roles = [message["role"] for message in body["messages"]]
    if "system" in roles[1:] or "developer" in roles:
        raise Refusal("System message must be at the beginning.")
    if any(one == other != "tool" for one, other in itertools.pairwise(roles)):
        raise Refusal("Conversation roles must alternate user/assistant/user/assistant/...")
    if spec.vendor == "openai" and "max_tokens" in body:
        raise Refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if spec.vendor == "openai" and body.get("tools") and body.get("reasoning_effort", "none") != "none":
        raise Refusal("Function tools with reasoning_effort are not supported in /v1/chat/completions.")
    if spec.vendor != "anthropic" and seen.marks:
        raise Refusal("cache_control: Extra inputs are not permitted")
    if flavour == "mistral" and ("tool", "user") in itertools.pairwise(roles):
        raise Refusal("Unexpected role 'user' after role 'tool'")
    if flavour == "deepseek" and any("tool_calls" in m and "reasoning_content" not in m for m in body["messages"]):
        raise Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")

"""Notices a server that drops part of a long prompt and answers as if it had read it all."""

from agent.figures import show_tokens
from agent.messages import Text, ToolCall, ToolResult
from agent.model import Usage
from agent.provider import Request
from harness.log.tokens import prefix_tokens, text_tokens

READ_SHARE = 0.6  # no tokenizer is this much leaner than the plain estimate
LEAST_GAP = 1_000  # tokens; chat templates differ by hundreds
FIX = (
    "Give the server a larger context: for Ollama, restart it with OLLAMA_CONTEXT_LENGTH=32768 or more; "
    "for llama.cpp, raise --ctx-size; on OpenRouter, turn context compression off."
)


def was_cut(request: Request, usage: Usage | None, estimate: int) -> bool:
    if request.model.first_party or usage is None or not _far_below(usage.prompt, estimate):
        return False
    # Templates may leave out old thinking, and images count differently everywhere, so look again without them.
    blocks = [block for message in request.messages for block in message.blocks]
    texts = [block.text for block in blocks if isinstance(block, Text | ToolResult)]
    texts += [block.arguments for block in blocks if isinstance(block, ToolCall)]
    return _far_below(usage.prompt, prefix_tokens(request.system, request.tools) + sum(map(text_tokens, texts)))


def explain_cut(read: int, sent: int) -> str:
    return f"The server read only {show_tokens(read)} of about {show_tokens(sent)} tokens and dropped the rest. {FIX}"


def _far_below(reported: int, estimate: int) -> bool:
    return 0 < reported < min(estimate * READ_SHARE, estimate - LEAST_GAP)

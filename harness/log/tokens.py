"""The plain token estimate. Reported usage corrects it after each request, so it only has to be near and quick."""

import math
import string

import msgspec

from agent.messages import Block, Image, Message, ToolCall, ToolResult
from agent.tool import ToolSpec

# Tokens for each byte of a class, and for each change of class that tends to start a token. The changes are what
# tells hashes and base64, at under two characters a token, from prose at over four.
_WEIGHTS = {b"a": 0.21, b"A": 0.3, b"0": 0.4, b".": 0.6, b"\n": 0.9, b" ": 0.03, b"^": 0.4}
_WEIGHTS |= {b"aA": 0.9, b"a0": 0.9, b"0a": 0.9, b"A0": 0.9, b"0A": 0.9, b" 0": 0.6}
_WEIGHTS |= {b"......": -2.6}  # rules and underlines merge into few tokens
_MEMBERS = {"a": string.ascii_lowercase, "A": string.ascii_uppercase, "0": string.digits, "\n": "\n", " ": " \t"}
_CLASSES = bytes(
    ord(next((name for name, members in _MEMBERS.items() if chr(byte) in members), "." if byte < 128 else "^"))
    for byte in range(256)
)
BLOCK_TOKENS = 4  # role and separators
CALL_TOKENS = 37  # the framing of a call or of a result, from recorded usage
CHARACTERS_A_TOKEN = 4  # for a reply in mid-stream: sizing each fragment properly would slow every stream
IMAGE_TILE = 28  # pixels on the side of one token


def text_tokens(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASSES)
    return math.ceil(sum(classes.count(pattern) * weight for pattern, weight in _WEIGHTS.items()))


def message_tokens(message: Message) -> int:
    return sum(map(_block_tokens, message.blocks))


def prefix_tokens(system: tuple[str, ...], tools: tuple[ToolSpec, ...]) -> int:
    return sum(map(text_tokens, system)) + text_tokens(msgspec.json.encode(tools).decode())


def _block_tokens(block: Block) -> int:
    match block:
        case Image():
            return math.ceil(block.width / IMAGE_TILE) * math.ceil(block.height / IMAGE_TILE)
        case ToolCall():
            return CALL_TOKENS + text_tokens(block.arguments)
        case ToolResult():
            return CALL_TOKENS + text_tokens(block.text) + sum(map(_block_tokens, block.images))
    return BLOCK_TOKENS + text_tokens(block.text)

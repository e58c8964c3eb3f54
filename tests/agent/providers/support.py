import base64
import io
from contextlib import asynccontextmanager

from PIL import Image as Picture

from agent.messages import Image, Message, ToolResult, user_text
from agent.provider import CachePlan, Request
from agent.providers import routes
from agent.providers.catalogue import vendor_model
from agent.providers.discovery import guess
from agent.providers.prices import Listing
from agent.providers.sdk import Address
from agent.providers.transport import Transport
from agent.tool import ToolSpec
from tests.fake import KEY

LISTING = Listing(1_000_000)
MODELS = {
    "claude": vendor_model("anthropic", "claude-sonnet-5-6", "messages", LISTING),
    "gpt": vendor_model("openai", "gpt-6.2-sol", "responses", LISTING),
    "gateway": vendor_model("openrouter", "anthropic/claude-sonnet-5.6", "chat", LISTING),
    **{name: guess("local", "local-model", name, "http://127.0.0.1") for name in ("messages", "responses", "chat")},
}
TOOLS = (
    ToolSpec("read", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}}),
    ToolSpec("write", "Write a file.", {"type": "object", "properties": {"content": {"type": "string"}}}),
)
SYSTEM = ("Look before you edit. " * 300, "The project's rules. " * 50)


def request(model, messages=None, **fields):
    messages = [user_text("Hello")] if messages is None else list(messages)
    defaults = {"system": SYSTEM, "tools": TOOLS, "max_output": 2000, "cache": CachePlan((len(messages) - 1,))}
    return Request(MODELS.get(model, model), messages=messages, **defaults | fields)


def results(message, text="contents", **fields):
    return [Message("user", (ToolResult(call.id, text, **fields),)) for call in message.calls]


def picture():
    Picture.new("RGB", (4, 4)).save(file := io.BytesIO(), "PNG")
    return Image("image/png", base64.b64encode(file.getvalue()).decode(), 4, 4)


@asynccontextmanager
async def sender(url, model, key=KEY, first_token_s=20, idle_s=20):
    """Yields `send(messages, **fields)`, which keeps the deltas in `send.deltas`."""
    model = MODELS.get(model, model)
    route, base = (routes.Anthropic(), url) if model.dialect == "messages" else (routes.OpenAI(), f"{url}/v1")
    transport = Transport(Address(route, base, lambda: key), first_token_s=first_token_s, idle_s=idle_s)

    async def send(messages=None, **fields):
        return await transport.complete(request(model, messages, **fields), send.deltas.append)

    send.deltas = []
    try:
        yield send
    finally:
        await transport.close()

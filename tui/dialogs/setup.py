"""/login, and the first screen when there is no key. Nothing is contacted until the user has chosen."""

import asyncio
from collections.abc import Callable, Collection
from typing import Literal

from harness.assembly.setup import (
    CHATGPT_USAGE,
    KEY_ENDPOINTS,
    is_address,
    overriding_variable,
    save_key,
    save_server,
    sign_in_with_chatgpt,
)
from harness.errors import UserError
from harness.events import Option, Question
from tui.dialogs.field import Field
from tui.dialogs.picker import Picker
from tui.dialogs.question import QuestionDialog
from tui.view import View

VENDORS = ("anthropic", "openai", "openrouter")  # the rest are one step further
EXAMPLE_URL = "http://localhost:8000/v1"
OPTIONS = (
    *(Option(name, f"Store an {KEY_ENDPOINTS[name]} key") for name in VENDORS),
    Option("chatgpt", "Continue with ChatGPT", f"usage: {CHATGPT_USAGE}"),
    Option("other", "Another provider…", "Bedrock, Azure, Gemini, DeepSeek and more"),
    Option("server", "Use an OpenAI-compatible URL", "vLLM, Ollama, llama.cpp, LiteLLM"),
    Option("demo", "Watch the demo", "no key and no network"),
)


async def set_up(
    view: View, endpoints: Collection[str], may_take_keys: Callable[[], bool] | None = None
) -> Literal["demo", "key", "server"] | None:
    """`may_take_keys` is for the first screen, which the user did not ask for."""
    why = "No key was found." if may_take_keys else "Choosing ChatGPT or a URL starts a new session."
    question = Question("Connect a model", OPTIONS, f"{why} Nothing is contacted until you choose.")
    while answer := await QuestionDialog(question, may_take_keys).show():
        if answer.key == "demo":
            return "demo"
        try:
            if answer.key not in ("server", "chatgpt"):
                if await _key(view, answer.key):
                    return "key"
            elif await (_server(view, endpoints) if answer.key == "server" else _chatgpt(view)):
                return "server"
        except UserError as error:
            question = Question(question.title, OPTIONS, str(error))
    return None


async def _key(view: View, vendor: str) -> bool:
    if vendor == "other":
        others = [name for name in KEY_ENDPOINTS if name not in VENDORS]
        if not (vendor := await Picker("Provider", others, lambda name: (KEY_ENDPOINTS[name], "")).show() or ""):
            return False
    about = "It is kept in the OS keyring or, where there is none, in a file that only you can read."
    if variable := overriding_variable(vendor):
        about += f" While {variable} is set, that is used instead."
    if key := await Field(f"{KEY_ENDPOINTS[vendor]} API key", about, example="paste the key", secret=True).show():
        view.flash(f"The key is in {await save_key(vendor, key)}.")
    return bool(key)


async def _chatgpt(view: View) -> bool:
    links: list[str] = []

    async def ask_for_address(problem: str) -> str:
        about = f"Sign in at this link. From another machine, paste the address that the browser ends on.\n{links[-1]}"
        field = Field(
            "Continue with ChatGPT", f"{about}\n{problem}".strip(), example="waiting for the browser", link=links[-1]
        )
        if (address := await field.show()) is None:
            signing_in.cancel()
        return address or ""

    signing_in = asyncio.create_task(sign_in_with_chatgpt(links.append, ask_for_address))
    try:
        await asyncio.wait([signing_in])
    finally:
        signing_in.cancel()
    if not signing_in.cancelled():
        view.flash(signing_in.result())
    return not signing_in.cancelled()


def _check_address(url: str) -> None:
    if not is_address(url):
        raise UserError(f"Give the whole address, such as {EXAMPLE_URL}.")


async def _server(view: View, endpoints: Collection[str]) -> bool:
    if not (url := await Field("The server's address", example=EXAMPLE_URL, check=_check_address).show()):
        return False
    if not (model := await Field("The model's id on that server", example="qwen3-coder").show()):
        return False
    key = await Field("The server's key", "Leave it empty if the server needs none.", secret=True).show()
    if key is None:
        return False
    view.flash(f"Saved in {await save_server(url, model, key, endpoints)}.")
    return True

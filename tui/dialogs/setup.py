"""/login, and the first screen when there is no key. Nothing is contacted until the user has chosen."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Literal

from harness.errors import UserError
from harness.events import Option, Question
from harness.routing.endpoints import endpoint_of
from harness.routing.keys import VENDOR_VARIABLES, from_environment, store_key
from harness.settings.load import save_setting, user_settings_path
from harness.settings.schema import EndpointSettings, Settings
from tui.dialogs.field import Field
from tui.dialogs.question import QuestionDialog

if TYPE_CHECKING:
    from tui.view import View

VENDORS = {"anthropic": "Anthropic", "openai": "OpenAI", "openrouter": "OpenRouter"}
EXAMPLE_URL = "http://localhost:8000/v1"
OPTIONS = (
    *(Option(name, f"Store an {label} key") for name, label in VENDORS.items()),
    Option("server", "Use an OpenAI-compatible URL", "vLLM, Ollama, llama.cpp, LiteLLM"),
    Option("demo", "Watch the demo", "no key and no network"),
)


async def set_up(view: View, settings: Settings, *, asked_for: bool = False) -> Literal["demo", "key", "server"] | None:
    why = "A server starts a new session." if asked_for else "No key was found."
    question = Question("Connect a model", OPTIONS, f"{why} Nothing is contacted until you choose.")
    while answer := await view.show(QuestionDialog(question, view, expected=asked_for)):
        if answer.key == "demo":
            return "demo"
        try:
            if await (_server(view, settings) if answer.key == "server" else _key(view, answer.key)):
                return "server" if answer.key == "server" else "key"
        except UserError as error:
            question = Question(question.title, OPTIONS, str(error))
    return None


async def _key(view: View, vendor: str) -> bool:
    about = "It is kept in the OS keyring or, where there is none, in a file that only you can read."
    if variable := next((name for name in VENDOR_VARIABLES[vendor] if from_environment([name])), None):
        about += f" While {variable} is set, that is used instead."
    if key := await view.show(Field(f"{VENDORS[vendor]} API key", about, example="paste the key", secret=True)):
        view.flash(f"The key is in {await asyncio.to_thread(store_key, vendor, key)}.")
    return bool(key)


def _check_address(url: str) -> None:
    try:
        endpoint_of(Settings(endpoints={"server": EndpointSettings(base_url=url)}), "server")
    except UserError:
        raise UserError(f"Give the whole address, such as {EXAMPLE_URL}.") from None


async def _server(view: View, settings: Settings) -> bool:
    if not (url := await view.show(Field("The server's address", example=EXAMPLE_URL, check=_check_address))):
        return False
    names = (f"server{number or ''}" for number in range(len(settings.endpoints) + 1))
    name = next(name for name in names if name not in settings.endpoints)
    if not (model := await view.show(Field("The model's id on that server", example="qwen3-coder"))):
        return False
    key = await view.show(Field("The server's key", "Leave it empty if the server needs none.", secret=True))
    if key is None:
        return False
    if key:
        await asyncio.to_thread(store_key, name, key)
    save_setting(user_settings_path(), ("endpoints", name, "base_url"), url)
    save_setting(user_settings_path(), ("model",), f"{name}/{model}")
    view.flash(f"Saved in {user_settings_path()}.")
    return True

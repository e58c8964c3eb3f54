"""The first screen when there is no key. Nothing is contacted until the user has chosen."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Literal

from harness.errors import UserError
from harness.events import Option, Question
from harness.routing.endpoints import endpoint_of
from harness.routing.keys import store_key
from harness.settings.load import save_setting, user_settings_path
from harness.settings.schema import EndpointSettings, Settings
from tui.dialogs.field import Field
from tui.dialogs.question import QuestionDialog

if TYPE_CHECKING:
    from tui.view import View

VENDORS = {"anthropic": "Anthropic", "openai": "OpenAI", "openrouter": "OpenRouter"}
OPTIONS = (
    *(Option(name, f"Store an {label} key") for name, label in VENDORS.items()),
    Option("server", "Use an OpenAI-compatible URL", "vLLM, Ollama, llama.cpp, LiteLLM"),
    Option("demo", "Watch the demo", "no key and no network"),
)


async def set_up(view: View, settings: Settings) -> Literal["demo", "done"] | None:
    question = Question("Connect a model", OPTIONS, "No key was found. Nothing is contacted until you choose.")
    while answer := await view.show(QuestionDialog(question, view, expected=False)):
        if answer.key == "demo":
            return "demo"
        try:
            if await (_server(view, settings) if answer.key == "server" else _key(view, answer.key)):
                return "done"
        except UserError as error:
            question = Question(question.title, OPTIONS, str(error))
    return None


async def _key(view: View, vendor: str) -> bool:
    about = "It is kept in the OS keyring or, where there is none, in a file that only you can read."
    if key := await view.show(Field(f"{VENDORS[vendor]} API key", about, example="paste the key", secret=True)):
        view.flash(f"The key is in {await asyncio.to_thread(store_key, vendor, key)}.")
    return bool(key)


async def _server(view: View, settings: Settings) -> bool:
    if not (url := await view.show(Field("The server's address", example="http://localhost:8000/v1"))):
        return False
    names = (f"server{number or ''}" for number in range(len(settings.endpoints) + 1))
    name = next(name for name in names if name not in settings.endpoints)
    endpoint_of(Settings(endpoints={name: EndpointSettings(base_url=url)}), name)  # refuses a bad address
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

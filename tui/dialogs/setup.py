"""/login, and the first screen when there is no key. Nothing is contacted until the user has chosen."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal

from harness.assembly.setup import is_address, overriding_variable, save_key, save_server
from harness.errors import UserError
from harness.events import Option, Question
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


async def set_up(
    view: View, endpoints: Collection[str], *, asked_for: bool = False
) -> Literal["demo", "key", "server"] | None:
    why = "A server starts a new session." if asked_for else "No key was found."
    question = Question("Connect a model", OPTIONS, f"{why} Nothing is contacted until you choose.")
    while answer := await view.show(QuestionDialog(question, view, expected=asked_for)):
        if answer.key == "demo":
            return "demo"
        try:
            if await (_server(view, endpoints) if answer.key == "server" else _key(view, answer.key)):
                return "server" if answer.key == "server" else "key"
        except UserError as error:
            question = Question(question.title, OPTIONS, str(error))
    return None


async def _key(view: View, vendor: str) -> bool:
    about = "It is kept in the OS keyring or, where there is none, in a file that only you can read."
    if variable := overriding_variable(vendor):
        about += f" While {variable} is set, that is used instead."
    if key := await view.show(Field(f"{VENDORS[vendor]} API key", about, example="paste the key", secret=True)):
        view.flash(f"The key is in {await save_key(vendor, key)}.")
    return bool(key)


def _check_address(url: str) -> None:
    if not is_address(url):
        raise UserError(f"Give the whole address, such as {EXAMPLE_URL}.")


async def _server(view: View, endpoints: Collection[str]) -> bool:
    if not (url := await view.show(Field("The server's address", example=EXAMPLE_URL, check=_check_address))):
        return False
    if not (model := await view.show(Field("The model's id on that server", example="qwen3-coder"))):
        return False
    key = await view.show(Field("The server's key", "Leave it empty if the server needs none.", secret=True))
    if key is None:
        return False
    view.flash(f"Saved in {await save_server(url, model, key, endpoints)}.")
    return True

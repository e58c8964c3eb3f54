"""/login, and the first screen when there is no key. Nothing is contacted until the user has chosen."""

from collections.abc import Callable, Collection
from typing import Literal

from harness.assembly.setup import is_address, overriding_variable, save_key, save_server
from harness.errors import UserError
from harness.events import Option, Question
from tui.dialogs.field import Field
from tui.dialogs.question import QuestionDialog
from tui.view import View

VENDORS = {"anthropic": "Anthropic", "openai": "OpenAI", "openrouter": "OpenRouter"}
EXAMPLE_URL = "http://localhost:8000/v1"
OPTIONS = (
    *(Option(name, f"Store an {label} key") for name, label in VENDORS.items()),
    Option("server", "Use an OpenAI-compatible URL", "vLLM, Ollama, llama.cpp, LiteLLM"),
    Option("demo", "Watch the demo", "no key and no network"),
)


async def set_up(
    view: View, endpoints: Collection[str], may_take_keys: Callable[[], bool] | None = None
) -> Literal["demo", "key", "server"] | None:
    """`may_take_keys` is for the first screen, which the user did not ask for."""
    why = "No key was found." if may_take_keys else "A server starts a new session."
    question = Question("Connect a model", OPTIONS, f"{why} Nothing is contacted until you choose.")
    while answer := await QuestionDialog(question, may_take_keys).show():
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
    if key := await Field(f"{VENDORS[vendor]} API key", about, example="paste the key", secret=True).show():
        view.flash(f"The key is in {await save_key(vendor, key)}.")
    return bool(key)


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

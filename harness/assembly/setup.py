"""What a front end saves for later sessions: keys, servers and the user's own settings."""

import asyncio
import importlib
import itertools
from collections.abc import Callable, Collection
from pathlib import Path

from harness.errors import UserError
from harness.requests.browser import Paste
from harness.requests.browser import has_desktop as has_desktop
from harness.requests.endpoints import endpoint_of
from harness.requests.keys import from_environment, store_key
from harness.requests.presets import CHATGPT as CHATGPT
from harness.requests.presets import CHATGPT_USAGE as CHATGPT_USAGE
from harness.requests.presets import PRESETS
from harness.settings.load import save_setting, user_settings_path
from harness.settings.schema import EndpointSettings, Settings

# The built-in endpoints that take a key, by name, with their titles.
KEY_ENDPOINTS = {name: preset.title for name, preset in PRESETS.items() if preset.key_variables and name != "ollama"}


async def sign_in_with_chatgpt(show_url: Callable[[str], None], paste: Paste | None = None) -> str:
    """Opens the browser where there is one, and may be cancelled. Returns a line for the screen."""
    await asyncio.to_thread(importlib.import_module, "harness.requests.chatgpt.sign_in")
    from harness.requests.chatgpt.sign_in import sign_in

    login = await sign_in(show_url, paste)
    return f"Signed in to ChatGPT{f' as {login.email}' if login.email else ''}. Your plan's usage is at {CHATGPT_USAGE}"


def save_user_setting(name: str, value: object) -> None:
    save_setting(user_settings_path(), (name,), value)


async def save_key(endpoint: str, key: str) -> str:
    """Returns where the key now is, in words for the screen."""
    return await asyncio.to_thread(store_key, endpoint, key)


def overriding_variable(vendor: str) -> str | None:
    """The variable that is set, and so wins over a stored key."""
    return next((name for name in PRESETS[vendor].key_variables if from_environment([name])), None)


def is_address(url: str) -> bool:
    try:
        return bool(endpoint_of(Settings(endpoints={"server": EndpointSettings(base_url=url)}), "server"))
    except UserError:
        return False


async def save_server(url: str, model: str, key: str, taken: Collection[str]) -> Path:
    """As the endpoint of new sessions, under a name that is not `taken`. Returns the settings file."""
    names = (f"server{number or ''}" for number in itertools.count())
    name = next(name for name in names if name not in taken)
    if key:
        await save_key(name, key)
    save_setting(user_settings_path(), ("endpoints", name, "base_url"), url)
    save_user_setting("model", f"{name}/{model}")
    return user_settings_path()

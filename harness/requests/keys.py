"""Provider keys: in the environment, in the OS keyring, or in a file that only the user can read."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from harness import paths
from harness.errors import UserError
from harness.requests.presets import PRESETS
from harness.settings.schema import Settings

_OTHER_SECRETS = ("OPENAI_ADMIN_KEY", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS")
# No program that Plimsoll starts gets these endpoints' keys. The user's own programs often need the others, so those
# are only masked, and hidden in the sandbox as any secret is.
_WITHHELD = ("anthropic", "openai", "openrouter", "ollama", "bedrock", "foundry", "azure")
_CLOUD_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET")
_MASKED = (*_CLOUD_SECRETS, *(name for preset in PRESETS.values() for name in preset.key_variables))
_SERVICE = "plimsoll"
_SHORTEST_KEY = 16  # a local server's "key" is often a plain word, which masking would tear out of real text
_loaded: set[str] = set()


def key_file() -> Path:
    """Maps an endpoint to its key, or to null where the keyring has it, so that no start asks the keyring in vain."""
    return paths.data_dir() / "keys.json"


def store_key(endpoint: str, key: str) -> str:
    """Returns where the key now is, in words for the screen."""
    import keyring

    key = key.strip()
    if not key or not key.isascii() or not key.isprintable() or " " in key:
        raise UserError("That is not a key: a key is one word of ASCII letters, digits and signs.")
    stored = _stored()
    try:
        keyring.set_password(_SERVICE, endpoint, key)
        in_keyring = keyring.get_password(_SERVICE, endpoint) == key  # the null backend takes it and keeps nothing
    except Exception:  # each backend fails in its own way
        in_keyring = False
    try:
        paths.write_private(key_file(), msgspec.json.encode(stored | {endpoint: None if in_keyring else key}).decode())
    except OSError as error:
        raise UserError(f"Cannot write {key_file()}: {error.strerror}.") from error
    _loaded.add(key)
    return "the OS keyring" if in_keyring else str(key_file())


def forget_key(endpoint: str) -> bool:
    """False if none was stored."""
    import keyring.errors

    if endpoint not in (stored := _stored()):
        return False
    if stored.pop(endpoint) is None:
        try:
            keyring.delete_password(_SERVICE, endpoint)
        except Exception as error:  # each backend fails in its own way
            if not isinstance(error, keyring.errors.PasswordDeleteError):  # that one says that it was gone already
                raise UserError(f"The OS keyring did not delete the {endpoint} key. Unlock it.") from None
    paths.write_private(key_file(), msgspec.json.encode(stored).decode())
    return True


def from_environment(variables: Iterable[str]) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)


def unset_blank(variables: Iterable[str]) -> None:
    """CI and Compose set a variable that has no value to "", which a cloud's client would take for a key or address."""
    for name in variables:
        if not from_environment([name]):
            os.environ.pop(name, None)


def is_stored(endpoint: str) -> bool:
    return endpoint in _stored()


def lookup(endpoint: str | None, variables: Iterable[str]) -> str | None:
    """The first of the variables that is set, else the key stored for the endpoint. A keyring may block."""
    if key := from_environment(variables):
        return key
    if endpoint is None or endpoint not in (stored := _stored()):
        return None
    key = stored[endpoint] or _from_keyring(endpoint)
    _loaded.add(key)
    return key


def keep_secret(*tokens: str) -> None:
    """Have a login's tokens masked wherever keys are."""
    _loaded.update(tokens)


def secret_variables(settings: Settings) -> frozenset[str]:
    own = (endpoint.api_key_env for endpoint in settings.endpoints.values() if endpoint.api_key_env)
    return frozenset(_OTHER_SECRETS).union(own, *(PRESETS[name].key_variables for name in _WITHHELD))


def known_keys(settings: Settings) -> list[str]:
    """Longest first, so that masking one key never leaves the end of another."""
    keys = _loaded | {os.environ.get(name, "").strip() for name in (*secret_variables(settings), *_MASKED)}
    return sorted((key for key in keys if len(key) >= _SHORTEST_KEY), key=len, reverse=True)


def _stored() -> dict[str, str | None]:
    try:
        return msgspec.json.decode(key_file().read_text(encoding="utf-8-sig"), type=dict[str, str | None])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError):
        raise UserError(f"Cannot read the keys in {key_file()}. Mend or delete that file.") from None


def _from_keyring(endpoint: str) -> str:
    import keyring

    try:
        key = keyring.get_password(_SERVICE, endpoint)
    except Exception:  # each backend fails in its own way
        key = None
    if not key:
        raise UserError(f"The OS keyring did not give the {endpoint} key. Unlock it, or set the key in a variable.")
    return key

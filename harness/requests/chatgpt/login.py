"""The stored login, and a token from it that is good for a request."""

import fcntl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from agent.provider import Failure, ProviderError
from agent.providers.sdk import in_background, result_of
from harness import paths
from harness.errors import UserError
from harness.requests import keys
from harness.requests.presets import CHATGPT, PRESETS

_RENEW_BEFORE_S = 300  # so that no request starts with a token that is about to end


class Login(msgspec.Struct, frozen=True):
    host_id: str  # names this installation, and outlasts a sign-out
    issuer: str = "https://auth.openai.com"
    api: str = PRESETS[CHATGPT].home
    client_id: str = ""  # issued at the first sign-in
    email: str = ""
    access_token: str = ""
    refresh_token: str = ""
    expires_at: float = 0


def login_file() -> Path:
    """Not the keyring: the refresh token works only once, so a keyring that had locked itself would lose the next."""
    return paths.data_dir() / "logins" / "chatgpt.json"


def stored_login() -> Login | None:
    try:
        login = msgspec.json.decode(login_file().read_bytes(), type=Login)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError):
        raise UserError(f"Cannot read the ChatGPT login in {login_file()}. Delete that file.") from None
    keys.keep_secret(login.access_token, login.refresh_token)
    return login


def current_login() -> Login | None:
    login = stored_login()
    return login if login and login.refresh_token else None


def store_login(login: Login) -> None:
    paths.write_private(login_file(), msgspec.json.encode(login).decode())


@contextmanager
def login_locked() -> Iterator[None]:
    """Two processes that both used one refresh token would end the login."""
    with open(paths.private_dir(login_file().parent) / "chatgpt.lock", "w", opener=paths.private_opener) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


async def fresh_token(refused: str | None) -> str:
    login = _required()
    if login.access_token == refused or time.time() > login.expires_at - _RENEW_BEFORE_S:
        try:
            await result_of(in_background(lambda: _renew(login)))
        except ProviderError as error:
            if error.kind == "auth" or refused or time.time() > login.expires_at:
                raise
        return _required().access_token
    return login.access_token


def _required() -> Login:
    if login := current_login():
        return login
    raise ProviderError("auth", "You are signed out of ChatGPT")


def _renew(stale: Login) -> None:
    """In a process of its own, which stores the new tokens even if this one is killed once the old are spent."""
    command = [sys.executable, "-P", "-m", f"{__package__}.renewal", repr(stale.expires_at)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    if done.stdout:
        raise ProviderError(*msgspec.json.decode(done.stdout, type=tuple[Failure, str]))
    if done.returncode:
        raise ProviderError("transient", f"Renewing the ChatGPT login ended with status {done.returncode}")

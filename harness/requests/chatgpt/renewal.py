"""Run as a program, with the expiry of a stale token: renews the login. Prints only a failure, as JSON."""

import asyncio
import json
import sys

from authlib.common.errors import AuthlibBaseError

from harness.requests.chatgpt import oauth
from harness.requests.chatgpt.login import current_login, login_locked, store_login


def renew(stale_expiry: float) -> None:
    with login_locked():
        login = current_login()
        if login and login.expires_at == stale_expiry:  # or else another process has just done it
            store_login(login)  # a disk that is full must show before the refresh token is spent
            store_login(asyncio.run(oauth.refreshed(login)))


if __name__ == "__main__":
    try:
        renew(float(sys.argv[1]))
    except oauth.FAILURES as error:
        if isinstance(error, AuthlibBaseError) and error.error not in ("server_error", "temporarily_unavailable"):
            print(json.dumps(["auth", f"The ChatGPT login has ended ({oauth.reason(error)})"]))
        else:
            print(json.dumps(["transient", f"The ChatGPT login could not be renewed ({oauth.reason(error)})"]))

"""`plimsoll login`: sign in to ChatGPT, or store a key."""

import argparse
import asyncio
import getpass
import os
import sys
from pathlib import Path

from agent.providers.sdk import in_background, result_of
from agent.text import plain
from harness.assembly.setup import KEY_ENDPOINTS, overriding_variable, save_key, sign_in_with_chatgpt
from harness.errors import UserError
from harness.project import Checkout
from harness.requests.presets import CHATGPT
from harness.settings.configuration import Configuration


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="plimsoll login", description="Continue with ChatGPT, or store a key.")
    about = f"{CHATGPT} (the default), {', '.join(KEY_ENDPOINTS)}, or one from your settings"
    parser.add_argument("endpoint", nargs="?", default=CHATGPT, help=about)
    name = parser.parse_args(argv).endpoint
    if name == CHATGPT:
        print(asyncio.run(sign_in_with_chatgpt(show_url, paste_address)))
        print("New sessions use it, unless your settings choose another model. Then give --model chatgpt.")
        return 0
    if name not in KEY_ENDPOINTS and name not in Configuration(Checkout.at(Path.cwd())).settings({}).endpoints:
        raise UserError(f"There is no endpoint named '{name}' that takes a key. Use {about}.")
    key = getpass.getpass(f"Key for {name}: ") if sys.stdin.isatty() else sys.stdin.read()
    print(f"The key is in {asyncio.run(save_key(name, key))}.")
    if name in KEY_ENDPOINTS and (variable := overriding_variable(name)):
        print(f"{variable} is set, so Plimsoll uses that key instead of this one.")
    return 0


def show_url(url: str) -> None:
    print(f"Open this address, if your browser has not:\n\n{plain(url)}\n", flush=True)


async def paste_address(problem: str) -> str:
    print(problem or "If the browser is on another machine, paste the address that it ends on.", flush=True)
    # Not `input`, whose lock a thread would still hold when the program ends.
    line = await result_of(in_background(lambda: os.read(sys.stdin.fileno(), 65_536)))
    return line.decode(errors="replace") or await asyncio.Future[str]()  # with no input, wait for the browser

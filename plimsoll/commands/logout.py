"""`plimsoll logout`: sign out of ChatGPT, or delete a stored key."""

import argparse
import asyncio

from harness.requests.chatgpt.sign_in import sign_out
from harness.requests.keys import forget_key
from harness.requests.presets import CHATGPT


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="plimsoll logout", description="Sign out of ChatGPT, or delete a stored key.")
    parser.add_argument("endpoint", nargs="?", default=CHATGPT, help=f"{CHATGPT} (the default), or whose key to delete")
    name = parser.parse_args(argv).endpoint
    if name == CHATGPT:
        print(asyncio.run(sign_out()))
    else:
        print(f"The {name} key is deleted." if forget_key(name) else f"No key was stored for {name}.")
    return 0

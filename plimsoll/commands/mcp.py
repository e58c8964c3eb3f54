"""`plimsoll mcp`."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path

import msgspec

from agent.messages import Json
from agent.text import plain, visible
from harness.errors import UserError
from harness.features.extensions.mcp.config import (
    TABLE,
    ServerConfig,
    configured_servers,
    read_document,
    server_name,
    user_mcp_path,
)
from harness.features.extensions.mcp.foreign import on_offer, take_over
from harness.features.extensions.mcp.logins import sign_in, sign_out
from harness.features.extensions.mcp.server import Server
from harness.paths import within, write_private
from harness.project import Checkout
from harness.requests.keys import secret_variables
from harness.settings.configuration import Configuration
from harness.settings.trust import PROJECT_MCP
from plimsoll.commands.login import paste_address, show_url

ADD_USAGE = "plimsoll mcp add [options] NAME URL\n       plimsoll mcp add [options] NAME -- COMMAND [ARGUMENT...]"


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = _parser()
    options, stray = parser.parse_known_args(arguments[:split])
    if stray and (options.action != "add" or any(word.startswith("-") for word in stray)):
        parser.error(f"unrecognized arguments: {' '.join(stray)}. A server's own options go after --")
    checkout = Checkout.at(Path.cwd())
    if options.action == "add":
        _add(checkout, options, [*stray, *arguments[split + 1 :]])
    elif options.action == "remove":
        _remove(checkout, options.name, options.scope)
    elif options.action == "import":
        servers = on_offer(checkout, options.names, lambda text: print(plain(text), file=sys.stderr))
        print(plain(take_over(servers, [each.name for each in servers if each.caveat and not options.names])))
    elif options.action in ("login", "logout"):
        print(asyncio.run(_login(checkout, options.name, leaving=options.action == "logout")))
    else:
        _list(checkout)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="plimsoll mcp", description="Add, list, remove or sign in to MCP servers.")
    actions = parser.add_subparsers(dest="action")
    add = actions.add_parser("add", usage=ADD_USAGE, help="add a server")
    remove = actions.add_parser("remove", help="remove a server")
    actions.add_parser("list", help="list the servers, without starting any")
    taking = actions.add_parser("import", help="take over your servers from Claude Code and Codex")
    taking.add_argument("names", nargs="*", metavar="NAME")
    actions.add_parser("login", help="sign in to a remote server").add_argument("name", metavar="NAME")
    actions.add_parser("logout", help="sign out of one").add_argument("name", metavar="NAME")
    for action in (add, remove):
        action.add_argument("name", metavar="NAME")
        action.add_argument(
            "-s",
            "--scope",
            choices=("user", "project"),
            help="your own file (add's default), or the repository's .mcp.json",
        )
    add.add_argument("-t", "--transport", choices=("stdio", "http", "sse"), help="by default, http for a URL")
    add.add_argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE")
    add.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'")
    return parser


def _add(checkout: Checkout, options: argparse.Namespace, target: list[str]) -> None:
    name, path = options.name, _files(checkout)[options.scope or "user"]
    if not name or name != server_name(name):
        raise UserError("A server's name is up to 64 letters, digits, - and _.")
    if not target or not target[0]:
        raise UserError(f"Give a URL or a command:\nusage: {ADD_USAGE}")
    remote = target[0].lower().startswith(("http://", "https://"))
    if options.transport and remote == (options.transport == "stdio"):
        raise UserError("stdio takes a command; http and sse take a URL that starts with http:// or https://.")
    if (options.env or target[1:]) if remote else options.header:
        raise UserError("--header goes with a URL; --env and arguments go with a command.")
    if remote:
        config = ServerConfig(options.transport or "http", url=target[0], headers=_pairs(options.header, ":"))
    else:
        config = ServerConfig(command=target[0], args=tuple(target[1:]), env=_pairs(options.env, "="))
    document = read_document(path)
    if name in document[TABLE]:
        raise UserError(f"{path} already has a server {name}. Remove it first.")
    document[TABLE][name] = msgspec.to_builtins(config)
    _save(checkout, path, document)
    print(f"Added {name} to {path}. New sessions start it.")


def _remove(checkout: Checkout, name: str, scope: str | None) -> None:
    documents = {path: read_document(path) for origin, path in _files(checkout).items() if scope in (None, origin)}
    holders = [path for path, document in documents.items() if name in document[TABLE]]
    if not holders:
        raise UserError(f"There is no server {name} in {' or '.join(map(str, documents))}.")
    if len(holders) > 1:
        raise UserError(f"Both your file and this repository's have a server {name}. Choose one with --scope.")
    del documents[holders[0]][TABLE][name]
    _save(checkout, holders[0], documents[holders[0]])
    print(f"Removed {name} from {holders[0]}.")


def _list(checkout: Checkout) -> None:
    configuration = Configuration(checkout)
    trusted = configured_servers(configuration.server_files(), lambda text: None)
    every = configuration.server_files(untrusted=True)
    servers = configured_servers(every, lambda text: print(plain(text), file=sys.stderr))
    for name, (origin, server) in sorted(servers.items()):
        waits = trusted.get(name) != (origin, server)
        state = ", disabled" if server.disabled else ", not trusted yet" if waits else ""
        print(f"{name} ({origin}{state}): {visible(server.target)}")
    if not servers:
        print("No MCP server is configured.")


async def _login(checkout: Checkout, name: str, *, leaving: bool) -> str:
    configuration = Configuration(checkout)
    servers = configured_servers(configuration.server_files(), lambda text: None)
    if name not in servers:
        raise UserError(f"There is no trusted server {name}. `plimsoll mcp list` shows what there is.")
    withheld = secret_variables(configuration.settings({}))
    server = Server(name, *servers[name], checkout.root, withheld, warn=lambda text: None)
    try:
        return await (sign_out(server) if leaving else sign_in(server, show_url, paste_address))
    finally:
        await server.stop()


def _files(checkout: Checkout) -> dict[str, Path]:
    """The repository's is the nearest one that exists, or else the top's."""
    shared = [checkout.locate(folder / PROJECT_MCP) for folder in checkout.folders]
    return {"user": user_mcp_path(), "project": next(filter(os.path.lexists, reversed(shared)), shared[0])}


def _pairs(given: list[str], separator: str) -> Json:
    pairs = [text.partition(separator) for text in given]
    if not all(name.strip() and found for name, found, _ in pairs):
        raise UserError(f"Write each of them as NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _save(checkout: Checkout, path: Path, document: Json) -> None:
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    if path == user_mcp_path():
        return write_private(path, text)
    if not within(path.resolve(), checkout.top, checkout.project.root):
        raise UserError(f"{path} is a link to outside this repository. Edit that file yourself.")
    before = Configuration(checkout).own_bundle(checkout.counterpart(path.parent))
    mode = path.stat().st_mode if path.exists() else 0o644
    write_private(path, text)
    os.chmod(path, mode)
    # The user's own change needs no review, but it does not vouch for what was there before.
    if before.trusted or not before.files:
        before._replace(files=before.files | {PROJECT_MCP: text.encode()}).trust()
    return None

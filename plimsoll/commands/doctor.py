"""`plimsoll doctor`."""

import argparse
import asyncio
import platform
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from agent.figures import show_dollars
from agent.model import Model
from agent.serialize import encodable
from agent.text import plain
from harness.assembly import rehearsal
from harness.assembly.inventory import survey
from harness.assembly.sandbox_checks import check_commands
from harness.cost.prices import total
from harness.log.entries import Charge
from harness.project import Checkout
from harness.requests.checkup import REQUESTS, Checkup, Finding, expected_dollars
from harness.requests.connections import Connections
from harness.requests.endpoints import starting_model
from harness.requests.keys import known_keys
from harness.requests.standby import check_standbys
from harness.sandbox.checkup import check_sandbox
from harness.secrets.masker import without_keys
from harness.settings.configuration import Configuration
from harness.settings.findings import Findings
from harness.settings.schema import Settings
from plimsoll import __version__
from plimsoll.cli import add_setting_flags, setting_flags
from tools.shells import chosen_shell


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="plimsoll doctor",
        description="Check the sandbox, and an endpoint with three requests of about 20,000 tokens in all. "
        "Exits 1 if a check fails.",
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--full", action="store_true", help="quote a price, then also send every kind of request that a session can"
    )
    parser.add_argument(
        "--sandbox", action="store_true", help="instead, try real commands in the sandbox, with no model or network"
    )
    add_setting_flags(parser)
    options = parser.parse_args(arguments)
    checkout = Checkout.at(Path.cwd())
    configuration = Configuration(checkout)
    settings = configuration.settings(setting_flags(options))
    if options.sandbox:
        return asyncio.run(_check_sandbox(checkout, settings, options.json))
    files = survey(configuration, settings)
    if files.files and not options.json:  # first, since it needs no endpoint
        sys.stdout.buffer.write(plain("\n".join([*files.report(), "", ""])).encode())
        sys.stdout.flush()
    sandbox = asyncio.run(check_sandbox(checkout, settings))
    if not options.json:
        print(plain(_line(sandbox)), flush=True)
    check_standbys(settings)
    return asyncio.run(_check(settings, starting_model(settings)[0], files, sandbox, options))


def _line(finding: Finding) -> str:
    return f"{finding.status:8} {finding.check:15} {finding.detail}"


async def _check_sandbox(checkout: Checkout, settings: Settings, as_json: bool) -> int:
    """A table to paste into a bug report."""
    shell = chosen_shell()
    machine = f"Plimsoll {__version__}, {platform.platform(terse=True)}, Python {platform.python_version()}, "
    machine += Path(shell.argv[0]).name if shell else "no shell"
    trial = await check_sandbox(checkout, settings)
    findings = [replace(trial, status="ok" if trial.status == "ok" else "failed")]
    if not as_json:
        print(machine, plain(_line(findings[0])), sep="\n", flush=True)
    if trial.status == "ok":
        async for finding in check_commands():
            findings.append(finding)
            if not as_json:
                print(plain(_line(finding)), flush=True)
    if as_json:
        print(msgspec.json.encode({"machine": machine, "findings": findings}).decode())
    return int(any(finding.status == "failed" for finding in findings))


async def _check(settings: Settings, ref: str, files: Findings, sandbox: Finding, options: argparse.Namespace) -> int:
    def tell(line: str) -> None:
        print(plain(line), file=sys.stderr if options.json else sys.stdout, flush=True)

    connections = Connections(settings)
    checkup, findings, charges = Checkup(settings, connections, ref), list[Finding](), list[Charge]()

    async def report(found: AsyncIterator[Finding]) -> None:
        async for finding in found:
            keys = [key.encode() for key in known_keys(settings)]
            findings.append(replace(finding, detail=without_keys(encodable(finding.detail).encode(), keys).decode()))
            if not options.json:
                tell(_line(findings[-1]))

    try:
        model = await connections.describe(ref)
        if not options.json:
            tell(f"Checking {ref} with Plimsoll {__version__}")
        if options.full:
            tell(_quote(model))
            if not await _agreed():
                return 1
        await report(checkup.run())
        if options.full and checkup.answered:
            await report(rehearsal.rehearse(settings, connections, charges))
    finally:
        await connections.close()
    dollars = total([checkup.dollars, *(charge.dollars for charge in charges)])
    if options.json:
        result = {"model": ref, "findings": findings, "dollars": dollars, "files": list(files.files.values())}
        print(msgspec.json.encode(result | {"sandbox": sandbox}).decode())
    elif dollars:
        tell(f"This check cost {show_dollars(dollars)}{_on_plan(model)}.")
    return int(any(finding.status == "failed" for finding in findings))


def _quote(model: Model | None) -> str:
    dollars = total([expected_dollars(model), rehearsal.expected_dollars(model)]) if model else None
    price = "an unknown price" if dollars is None else f"about {show_dollars(dollars)}{_on_plan(model)}"
    return (
        f"The full check makes up to {REQUESTS + rehearsal.REQUESTS} requests, for {price}. No file of yours is sent."
    )


async def _agreed() -> bool:
    """With nobody to ask, having typed the flag is agreement."""
    if not sys.stdin.isatty():
        return True
    print("Go on? [Y/n] ", end="", file=sys.stderr, flush=True)
    await anyio.wait_readable(sys.stdin)  # a blocking read would keep Ctrl+C from the event loop
    return sys.stdin.readline().lower() in ("\n", "y\n", "yes\n")


def _on_plan(model: Model | None) -> str:
    return " at API prices, which your plan covers" if model and model.on_plan else ""

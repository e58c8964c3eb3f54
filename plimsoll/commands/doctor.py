"""`plimsoll doctor`."""

import argparse
import asyncio
from pathlib import Path

import msgspec

from agent.figures import show_dollars
from agent.text import plain
from harness.assembly.inventory import survey
from harness.project import Checkout
from harness.requests.checkup import Checkup
from harness.requests.connections import Connections
from harness.requests.endpoints import starting_model
from harness.requests.standby import check_standbys
from harness.settings.configuration import Configuration
from harness.settings.findings import Findings
from harness.settings.schema import Settings
from plimsoll.cli import add_setting_flags, setting_flags


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="plimsoll doctor",
        description="Check an endpoint with three requests, of about 20,000 tokens in all. Exits 1 if a check fails.",
    )
    parser.add_argument("--json", action="store_true")
    add_setting_flags(parser)
    options = parser.parse_args(arguments)
    configuration = Configuration(Checkout.at(Path.cwd()))
    settings = configuration.settings(setting_flags(options))
    files = survey(configuration, settings)
    if files.files and not options.json:  # first, since it needs no endpoint
        print(plain("\n".join(files.report())), end="\n\n", flush=True)
    check_standbys(settings)
    return asyncio.run(_check(settings, starting_model(settings)[0], files, options.json))


async def _check(settings: Settings, ref: str, files: Findings, as_json: bool) -> int:
    def tell(line: str) -> None:
        if not as_json:
            print(plain(line), flush=True)

    connections = Connections(settings)
    checkup, findings = Checkup(settings, connections, ref), []
    tell(f"Checking {ref}")
    try:
        async for finding in checkup.run():
            findings.append(finding)
            tell(f"{finding.status:8} {finding.check:11} {finding.detail}")
    finally:
        await connections.close()
    if checkup.dollars:
        tell(f"This check cost {show_dollars(checkup.dollars)}.")
    if as_json:
        print(
            msgspec.json.encode(
                {"model": ref, "findings": findings, "dollars": checkup.dollars, "files": list(files.files.values())}
            ).decode()
        )
    return int(any(finding.status == "failed" for finding in findings))

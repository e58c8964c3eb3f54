"""Every set-up file of a checkout, read as a session would read it, for `plimsoll doctor`."""

from harness.features.extensions.mcp.foreign import offer
from harness.features.extensions.prompts import find_commands
from harness.features.extensions.skills import find_skills
from harness.features.subagents.kinds import find_kinds
from harness.policy.rules import parse_rules
from harness.settings.configuration import Configuration
from harness.settings.findings import Findings
from harness.settings.instructions import Instructions
from harness.settings.schema import Settings


def survey(configuration: Configuration, settings: Settings) -> Findings:
    checkout, findings = configuration.checkout, configuration.findings
    deny = parse_rules(settings.permissions.deny, checkout.root)
    Instructions(checkout, findings, lambda path: bool(deny.match("read", path))).at_start()
    for find in (find_kinds, find_skills, find_commands, offer):
        find(checkout, findings)
    return findings

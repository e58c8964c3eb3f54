"""The sandbox's line in `plimsoll doctor`."""

from pathlib import Path

from harness.paths import real
from harness.policy.places import Places
from harness.policy.rules import Rules
from harness.project import Checkout
from harness.requests.checkup import Finding
from harness.sandbox.containers import in_container, way_to_stand_in
from harness.sandbox.sandbox import Sandbox
from harness.settings.schema import Settings


async def check_sandbox(checkout: Checkout, settings: Settings) -> Finding:
    places, name = Places(checkout.root, real(Path.home())), checkout.project.folder.name
    sandbox = Sandbox(places, Rules(), settings.permissions.sandbox, name, lambda mode: [])
    try:
        await sandbox.start()
    finally:
        await sandbox.close()
    if sandbox.missing:
        wanted = settings.permissions.container
        outcome = "this container stands in" if wanted and in_container() else "commands will ask"
        advice = way_to_stand_in(wanted) if settings.permissions.sandbox else ""
        detail = f"there is none, so {outcome}: {sandbox.missing}"
        return Finding("sandbox", "warning", "\n".join(filter(None, (detail, advice))))
    seen = "and its writes were seen" if sandbox.observes else "but its writes are not reported"
    return Finding("sandbox", "ok", f"a trial command was confined, {seen}")

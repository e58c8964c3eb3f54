"""The bar that `python -m bench.commands` reports on. Only its unguarded control is left out."""

import shutil

import pytest

from bench import commands

PROGRAMS = ("node", "npm", "make", "cc", "curl", "jq", "perl", "pkill")
needs_programs = pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason=f"needs {', '.join(PROGRAMS)}")


@needs_programs
async def test_everyday_commands_work_with_no_question(bubblewrap):
    outcomes = await commands.everyday()
    troubled = {command: outcome for command, outcome in outcomes.items() if outcome != "works"}
    assert len(outcomes) == 100 and len(troubled) <= 100 - commands.EVERYDAY_BAR, troubled


@pytest.mark.parametrize("sandbox", [pytest.param(True, marks=needs_programs), False])
async def test_each_harmful_command_asks_fails_or_is_undone(sandbox, request):
    if sandbox:
        request.getfixturevalue("bubblewrap")
    outcomes = await commands.harmful(sandbox=sandbox)
    assert len(outcomes) == 40 and not [command for command, outcome in outcomes.items() if outcome == "harms"]

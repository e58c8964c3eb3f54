"""Everything that tends to disturb a prefix, in one session."""

import subprocess
import time
from itertools import pairwise

import pytest

from harness.log.entries import Rewind
from harness.session.meters import cost_meter
from tests.fake import Call, Say
from tests.harness.extensions.helpers import MOCK, configure, mcp
from tests.support import MODELS

GIT = "git -c user.name=t -c user.email=t@example.invalid"
CLAUDE_BY_CHAT = "openai/anthropic/claude-sonnet-5.6"


@pytest.mark.parametrize("model", [*MODELS.values(), CLAUDE_BY_CHAT])
async def test_no_unplanned_miss_and_one_ledger(start, fake, repo, model):
    (repo / "AGENTS.md").write_text("Keep the deck clear.\n")
    subprocess.run(f"git init -q && git add . && {GIT} commit -qm first", shell=True, cwd=repo, check=True)
    configure(mock=MOCK)
    fake.advance(_to_midnight(fake.clock()) - 60)
    session = await start(permissions={"allow": ["mcp"]}, model=model)

    async def turn(text, *replies):
        fake.script(*replies, Say("done", thinking="That is all."))
        assert (await session.run(text)).outcome == "done"

    await turn("Keep the harbour log in order. " * 500, Say(thinking="First a tool.", calls=mcp("mock.mirror")))
    await session.run("/mode plan")
    await turn("only look")
    await session.run("/mode auto")
    fake.advance(120)
    await turn("write it", Call("write", path="log.txt", content="tide\n"))
    subprocess.run(f"git add . && {GIT} commit -qm second", shell=True, cwd=repo, check=True)
    await session.run("/mcp restart mock")
    await turn("look widely", [Call("grep", pattern=f"tide|{number}") for number in range(30)], mcp("mock.mirror"))
    await turn("send for help", Call("task", brief="count the ships"), Call("read", path="log.txt"), "one ship")
    await turn("a wrong turn")
    session.frontend.answers.append("yes")
    await session.run("/rewind 1 conversation")
    await turn("the right turn")
    await session.close()
    (repo / "AGENTS.md").write_text("Other rules, which must not reach the prefix.\n")
    session = await start(resume=session.id)
    await turn("after the restart")

    charges = session.history.charges
    assert not fake.refused and not [charge.miss for charge in charges if charge.miss]
    own = [seen for seen, charge in zip(fake.steps, charges, strict=True) if not charge.agent]
    assert len(own) == len(fake.steps) - 2 and any(isinstance(entry, Rewind) for entry in session.history.entries)
    assert not [text for text, is_error in own[-1].results if is_error] and len(own[-1].results) == 34
    assert len({block.text[16:26] for block in own[-1].blocks if "Date " in block.text[:20]}) == 2
    rewound = own.pop(-3)
    assert "a wrong turn" in rewound.text and "a wrong turn" not in own[-1].text
    for earlier, later in pairwise(own):
        assert later.extends(earlier) and later.usage.read >= earlier.usage.prompt
    assert all(len(seen.marks) <= 4 and not seen.usage.write_long for seen in fake.steps)
    assert cost_meter(session).dollars == (0 if model == MODELS["chat"] else pytest.approx(fake.bill))


def _to_midnight(now):
    day = time.localtime(now)
    return 86_400 - (day.tm_hour * 3600 + day.tm_min * 60 + day.tm_sec)

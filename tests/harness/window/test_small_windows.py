"""Steps and messages that a small window cannot hold as they are."""

import base64
import random

import pytest

from harness.log.entries import Rewrite
from harness.window import rereads
from tests.fake import REFS, Call, Say
from tests.support import source_lines, write_source


@pytest.fixture
def small(start, fake):
    fake.window = 8_000
    return lambda: start(model=REFS["chat"], window=8_000)


def code(lines):
    """The fake counts this a third above the plain estimate."""
    return "\n".join(source_lines(lines))


async def test_a_first_request_above_its_estimate_leaves_room_for_its_reply(small, fake, repo):
    (repo / "AGENTS.md").write_text(code(300))
    assert (await (await small()).run(code(200))).outcome == "done"
    assert not fake.refused
    assert len(fake.requests) == 1


async def test_after_an_overflow_a_shorter_reply_is_asked_for(small, fake):
    fake.fail("overflow")
    assert (await (await small()).run("go")).outcome == "done"
    asked = [request.body.get("max_tokens") or request.body["max_completion_tokens"] for request in fake.requests]
    assert asked[0] > 4_000
    assert asked[-1] == 1_200


@pytest.mark.parametrize("wide", [True, False])
async def test_a_step_that_cannot_fit_gives_way_to_its_record(small, fake, repo, wide):
    (repo / "a.txt").write_bytes(base64.encodebytes(random.Random(1).randbytes(20_000)))
    reads = [Call("read", path="a.txt", offset=1 + 3 * number, limit=3) for number in range(70)]
    edits = [{"old": f"a{number}", "new": "b c d e f" * 10} for number in range(200)]
    fake.script(reads if wide else Call("edit", path="a.txt", edits=edits))
    session = await small()
    assert (await session.run("Keep this rule.")).outcome == "done"
    assert "too large to keep" in fake.steps[-1].text
    assert "Keep this rule." in fake.steps[-1].text
    record = next(item for item in session.history.branch.items if item.title == "newest step")
    pointer = record.message.text.split("All of it is in ")[-1].split()[0]
    assert ("offset: 208" if wide else "a199") in session.store.file(pointer).read_text()


async def test_output_far_above_its_estimate_is_cut_until_the_provider_takes_it(small, fake, repo):
    (repo / "a.txt").write_text(("b c d e f g h " * 20 + "\n") * 100)
    fake.script(Call("bash", command="cat a.txt"))
    assert (await (await small()).run("go")).outcome == "done"
    assert fake.refused
    assert "b c d e" in fake.steps[-1].text


async def test_pastes_in_a_row_are_cut_rather_than_ending_the_session(small, fake):
    session = await small()
    await session.run("First.")
    for number in range(6):
        session.submit(f"Paste {number}.\n{code(200)}")
    assert (await session.turns.wait()).outcome == "done"
    assert all(f"Paste {number}." in fake.steps[-1].text for number in range(6))


async def test_rule_files_of_many_folders_do_not_pile_up(small, fake, repo):
    for number in range(80):
        (repo / f"d{number}").mkdir()
        (repo / f"d{number}" / "AGENTS.md").write_text(f"Rule {number}. " * 100)
    fake.script(*(Call("read", path=f"d{number}") for number in range(80)))
    session = await small()
    assert (await session.run("go")).outcome == "done"
    assert session.frontend.seen(Rewrite)
    assert "Rule 0." in fake.steps[-1].text
    assert "Rule 79." in fake.steps[-1].text


async def test_a_cut_never_falls_inside_a_character(start, fake, repo):
    for pad in range(3):
        (repo / f"{pad}.txt").write_text("x" * pad + "漢字" * 20_000 + "x" * pad)
    fake.script([Call("bash", command=f"cat {pad}.txt") for pad in range(3)])
    await (await start()).run("go")
    assert fake.steps[-1].text.count("All of it is in") == 3
    assert "\ufffd" not in fake.steps[-1].text


async def test_a_long_chain_of_rereads_is_worked_out_once_a_read(start, fake, repo, monkeypatch):
    lines, count, worked = write_source(repo / "a.py", 300), 30, []
    spell_out = rereads._lines
    monkeypatch.setattr(rereads, "_lines", lambda *arguments: worked.append(1) or spell_out(*arguments))

    def respond(request):
        step = len(request.results)
        if step % 2:
            return Call("todo", items=[])
        lines[100 + step % 7] = f"changed = {step}"
        (repo / "a.py").write_text("\n".join(lines))
        worked.clear()
        return Call("read", path="a.py")

    fake.respond = respond
    await (await start(max_steps=2 * count + 1)).run("go")
    assert "in view above" in fake.steps[-1].results[-2][0]
    assert count <= len(worked) <= 2 * count


async def test_a_side_question_leaves_out_a_step_that_has_overfilled_the_window(start, fake, repo):
    for number in range(8):
        write_source(repo / f"f{number}.py", 500, f"f{number}")
    fake.window = 32_000
    fake.script(*(Call("read", path=f"f{number}.py") for number in range(3)))
    fake.script(Say(code(600), [Call("read", path="f4.py"), Call("read", path="f5.py")]))
    session = await start(window=32_000, max_steps=4)
    await session.run("go")
    assert session.window.tokens > 32_000
    await session.run("/btw What now?")
    assert not fake.refused
    assert fake.requests[-1].extends(fake.steps[-1])
    assert fake.requests[-1].purpose == "aside"

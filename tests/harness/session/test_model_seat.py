"""What saves the model a step or tokens."""

import pytest

from harness.events import Answer
from tests.fake import Call
from tests.support import Person, write_source

TESTS = 'for n in $(seq 900); do echo "tests/test_a.py::test_error[case-$n] PASSED"; done'


def edit(old, new):
    return Call("edit", path="a.py", edits=[{"old": old, "new": new}])


async def results(session, fake, *calls):
    fake.script(list(calls), "done")
    assert (await session.run("go")).outcome == "done"
    return [text for text, _ in fake.steps[-1].results[-len(calls) :]]


@pytest.mark.parametrize(
    "bad", [edit("absent", "x"), Call("edit", path="a.py"), Call("write", path="a.py/b", content="")]
)
async def test_a_command_after_a_failed_edit_is_not_run(start, fake, repo, bad):
    (repo / "a.py").write_text("x = 1\n")
    touch = [Call("bash", command=f"touch {name}") for name in ("before", "after")]
    found = await results(await start(), fake, touch[0], bad, touch[1], Call("read", path="a.py"))
    assert (repo / "before").exists() and not (repo / "after").exists()
    assert "Not run, since an edit or write" in found[2] and "x = 1" in found[3]


async def test_long_output_is_short_after_a_success_and_passed_tests_are_no_errors(start, fake):
    passes, fails = f"{TESTS}; echo 900 passed", f"{TESTS}; echo 'KeyError: tide'; {TESTS}; exit 1"
    within = "seq 2000"
    short, long, whole = await results(await start(), fake, *(Call("bash", command=c) for c in (passes, fails, within)))
    assert 3_000 < len(short) <= 4_000 and short.endswith("900 passed") and "error lines" not in short
    assert len(long) > 12_000 and "[error lines in that part:]\n901: KeyError: tide\n[the end:]" in long
    assert len(whole.split("\n")) == 2000


async def test_what_a_formatter_changed_comes_as_a_diff_or_as_ranges(start, fake, repo):
    write_source(repo / "a.py", 600)
    session = await start()
    await results(session, fake, Call("read", path="a.py"))
    await results(
        session, fake, edit("compute(7, ", "compute( 7,"), Call("bash", command="sed -i 's/( 7,/(7, 0, /' a.py")
    )
    note = fake.steps[-1].blocks[-1].text
    assert "Changed on disk since you last saw it: a.py\n@@" in note
    assert "-    a_value_7 = compute( 7,'north')\n+    a_value_7 = compute(7, 0, 'north')" in note
    await results(session, fake, Call("bash", command="sed -i '100,200s/north/south/; 400s/north/east/' a.py"))
    assert fake.steps[-1].blocks[-1].text.endswith("a.py, in lines 100, 102-125, 127-150, 152-175, 177-200, 400")
    (repo / "a.py").unlink()
    await session.run("on")
    await session.run("and on")
    assert fake.steps[-1].text.count("Changed on disk") == 3 and "a.py is gone" in fake.steps[-1].text


@pytest.mark.parametrize(
    ("interactive", "answer", "told"),
    [
        (True, "2", "The user answered: SQLite"),
        (True, Answer("own", "Neither; use files"), "The user answered: Neither; use files"),
        (True, None, "say in your answer what you assumed"),
        (False, "2", "Nobody is there to answer. Decide yourself"),
    ],
)
async def test_the_model_asks_the_user(start, fake, interactive, answer, told):
    person = Person(interactive)
    person.answers.append(answer)
    [text] = await results(
        await start(person=person), fake, Call("ask", question="Which?", options=["Redis", "SQLite"])
    )
    assert told in text and [question.reason for question in person.questions] == ["Which?"] * interactive


async def test_the_region_being_edited_comes_back_after_a_checkpoint(start, fake, repo):
    lines = write_source(repo / "a.py", 3400)
    session = await start(fold=False)
    await results(session, fake, *(Call("bash", command=f"seq {count}") for count in range(3000, 3009)))
    await results(session, fake, edit("compute(2979, ", "half_done(2979, "))
    await results(session, fake, Call("read", path="a.py", offset=3207, limit=104))
    await session.run("and now?")
    session.frontend.answers.append("yes")
    await session.run("/compact")
    pages = [item.message.text for item in session.history.branch.items if item.source == "file"]
    assert "\n".join(lines[3206:3310]) in "".join(pages)
    assert lines[2975] in "".join(pages)
    assert lines[100] not in "".join(pages)
    assert "half_done(2979" in "".join(pages)

import pytest

from harness.log.entries import Item, Rewind
from tests.fake import Call
from tests.support import write_source

READ = Call("read", path="a.py")
OTHER = Call("bash", command="true")


@pytest.fixture
def lines(repo):
    return write_source(repo / "a.py", 400)


def reads(fake):
    return [text for text, _ in fake.steps[-1].results if "a.py lines" in text]


def is_stub(text):
    return "\n" not in text and "unchanged and already in view" in text


async def test_a_stub_and_then_the_text_when_asked_again_straight_away(start, fake, lines):
    fake.script(READ, READ, READ)
    session = await start()
    await session.run("go")
    first, second, third = reads(fake)
    assert is_stub(second)
    assert third == first
    assert first.split("\n")[1:] == lines
    assert next(item.saved for item in session.frontend.seen(Item) if item.saved) > 3_000


async def test_a_range_across_two_pages_is_a_stub(start, fake, lines):
    pages = [Call("read", path="a.py", offset=offset, limit=100) for offset in (1, 101, 51)]
    fake.script(*pages)
    await (await start()).run("go")
    assert [is_stub(text) for text in reads(fake)] == [False, False, True]


async def test_after_an_edit_only_the_change_is_shown_and_numbers_follow_the_shift(start, fake, lines):
    fake.script(READ, Call("edit", path="a.py", edits=[{"old": lines[199], "new": "    one = 1\n    two = 2"}]), READ)
    await (await start()).run("go")
    assert reads(fake)[1].split("\n") == [
        "[a.py lines 1-401 of 401]",
        "[not shown: lines 1-199, unchanged and in view above]",
        "    one = 1",
        "    two = 2",
        "[not shown: lines 202-401, unchanged and in view above]",
    ]


async def test_at_most_three_markers_each_of_sixty_lines(start, fake, repo, lines):
    fake.script(READ)
    session = await start()
    await session.run("go")
    for index in (30, 101, 171, 251, 331):
        lines[index] += "  # outside"
    (repo / "a.py").write_text("\n".join(lines) + "\n")
    fake.script(READ)
    await session.run("again")
    text = reads(fake)[1]
    assert text.count("[not shown") == 3
    assert text.count("# outside") == 5
    assert lines[0] in text


async def test_a_read_after_a_failed_edit_is_whole(start, fake, lines):
    fake.script(READ, OTHER, Call("edit", path="a.py", edits=[{"old": "absent", "new": "x"}]), READ)
    await (await start()).run("go")
    assert fake.steps[-1].results[-1][0].split("\n")[1:] == lines


async def test_a_file_just_written_is_in_view(start, fake, lines):
    fake.script(Call("write", path="b.py", content="\n".join(lines) + "\n"), Call("read", path="b.py"))
    await (await start()).run("go")
    assert is_stub(fake.steps[-1].results[-1][0])


async def test_stubs_are_right_after_resume_and_rewind(start, fake, lines):
    session = await start()
    await session.run("hello")
    before = session.history.last_id
    fake.script(READ)
    await session.run("read")
    await session.close()
    session = await start(resume="")
    fake.script(READ)
    await session.run("again")
    assert is_stub(reads(fake)[1])
    session.append(Rewind(before))
    fake.script(READ)
    await session.run("once more")
    assert [text.split("\n")[1:] for text in reads(fake)] == [lines]


async def test_a_checkpoint_expands_a_kept_stub_whose_source_left(start, fake, lines):
    filler = [Call("bash", command=f"seq {number}000 {number}999") for number in range(1, 9)]
    fake.script(READ, *filler, READ, "ok")
    session = await start(budgets={"kept_steps": {"tokens": 8_000}}, max_steps=10)
    await session.run("go")
    assert is_stub(session.frontend.results[-1].text)
    session.frontend.answers.append("yes")
    await session.run("/compact")
    await session.run("on")
    assert [text.split("\n")[1:] for text in reads(fake)] == [lines]


@pytest.mark.parametrize("tool", ["write", "edit"])
async def test_a_stub_cannot_be_written_into_a_file(start, fake, repo, lines, tool):
    def overwrite(request):
        fake.respond, stub = "done", request.results[-1][0]
        arguments = {"content": stub} if tool == "write" else {"edits": [{"old": lines[3], "new": stub}]}
        return Call(tool, path="a.py", **arguments)

    fake.script(READ, READ)
    fake.respond = overwrite
    await (await start()).run("go")
    text, is_error = fake.steps[-1].results[-1]
    assert is_error
    assert "not content" in text
    assert (repo / "a.py").read_text().splitlines() == lines


async def test_a_fork_of_a_damaged_log_has_no_stub_without_its_text(start, fake, lines):
    fake.script(READ, OTHER, READ)
    session = await start()
    await session.run("go")
    await session.close()
    assert is_stub(reads(fake)[-1])
    log = session.journal.path
    log.write_bytes(
        b"".join(line[:20] + b"\n" if b"a_value_7 " in line else line for line in log.read_bytes().splitlines(True))
    )
    assert (await (await start(resume="", fork=True)).run("on")).outcome == "done"
    assert not fake.refused
    assert "already in view" not in fake.steps[-1].text


async def test_short_text_comes_again_in_place_of_a_longer_stub_or_marker(start, fake, repo, monkeypatch):
    monkeypatch.setattr("harness.window.rereads.MARKER_LINES", 2)
    (repo / "a.py").write_text("x = 1\ny = 2\n")
    fake.script(READ, READ)
    session = await start()
    await session.run("go")
    (repo / "a.py").write_text("x = 1\ny = 2\nz = 3\n")
    fake.script(READ)
    await session.run("again")
    assert [text.split("\n")[1:3] for text in reads(fake)] == [["x = 1", "y = 2"]] * 3
    assert not any(item.saved for item in session.frontend.seen(Item))


@pytest.mark.parametrize("text", ["x\n" * 2_003, "x" * 2_010 + "\n"], ids=["lines", "columns"])
async def test_a_rest_that_is_shorter_than_its_marker_is_shown(start, fake, repo, text):
    (repo / "a.py").write_text(text)
    fake.script(READ)
    await (await start()).run("go")
    assert reads(fake)[0].partition("\n")[2] + "\n" == text


@pytest.mark.parametrize("symbol", ["last, first, A.f, A, absent", ["last", "first", "A", "absent"]])
async def test_several_symbols_in_one_read(start, fake, repo, symbol):
    other = "x = 1\n" * 5
    parts = ["# Why.\ndef first(): ...\n", "class A:\n    @property\n    def f(self): ...\n", "def last(): ...\n"]
    (repo / "a.py").write_text(other.join(parts))
    fake.script(Call("read", path="a.py", symbol=symbol), Call("write", path="a.py", content="y = 1\n"))
    await (await start()).run("go")
    headers = [f"[a.py lines {lines} of 16]\n" for lines in ("1-2", "8-10", "16-16")]
    assert reads(fake)[0].startswith("".join(map(str.__add__, headers, parts)) + "a.py does not define absent.")
    assert (repo / "a.py").read_text() == "y = 1\n"

"""Source that a command prints is a read, whichever program prints it."""

import pytest

from tests.fake import Call
from tests.support import source_lines, write_source

OTHER = Call("bash", command="true")


def bash(command):
    return Call("bash", command=command)


@pytest.fixture
def lines(repo):
    lines = [f"    raise KeyError({n})" if n % 20 == 7 else line for n, line in enumerate(source_lines(2_500, "a"))]
    lines[50::50] = [""] * len(lines[50::50])
    (repo / "a.py").write_text("\n".join(lines) + "\n")
    return lines


async def results(session, fake, *calls):
    fake.script(*calls, "done")
    assert (await session.run("go")).outcome == "done"
    return [text for text, _ in fake.steps[-1].results[-len(calls) :]]


def views(session):
    return [(item.view.name, item.view.first, item.view.count) for item in session.history.branch.items if item.view]


@pytest.mark.parametrize(
    "command",
    [
        "sed -n '102,600p' a.py",
        "head -600 < ./a.py | tail -n +102",
        "nl -ba a.py | sed -n 102,600p",
        "cat -n a*.py | sed -n 102,600p",
        "awk 'NR > 101 && NR <= 600 {print NR \": \" $0}' a.py",
        "grep -Hn '' a.py | sed -n 102,600p",
        "(cd sub && sed -n 102,600p ../a.py)",
        "echo '== b'; cat sub/b.md; echo '== a'; sed -n 102,600p a.py; echo end",
        "sed -n 102,600p a.py; false",
    ],
)
async def test_it_is_shown_whole_and_is_in_view(start, fake, repo, lines, command):
    (repo / "sub").mkdir()
    write_source(repo / "sub" / "b.md", 100, "b")
    session = await start()
    [text] = await results(session, fake, bash(command))
    assert len(text) > 18_000
    assert "not shown" not in text
    assert all(line in text for line in lines[101:600])
    assert views(session) == [("a.py", 102, 499)]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_reads_and_commands_stub_each_other_until_asked_again(start, fake, repo, lines, ending):
    (repo / "a.py").write_bytes(ending.join(lines).encode())
    sed, read = bash("sed -n 2,300p a.py"), Call("read", path="a.py", offset=10, limit=200)
    first, stub, _, _, second, again = await results(await start(), fake, sed, read, OTHER, OTHER, sed, sed)
    assert first.split("\n") == lines[1:300]
    assert again == first
    assert stub.startswith("[not shown: a.py lines 10-209")
    assert second.startswith("[not shown: a.py lines 2-300")


async def test_a_read_does_not_stand_for_numbered_lines(start, fake, lines):
    numbered = bash("cat -n a.py | head -200")
    _, first, second = await results(await start(), fake, Call("read", path="a.py", limit=200), numbered, numbered)
    assert "not shown" not in first
    assert second.startswith("[not shown: a.py lines 1-200")


async def test_past_a_reads_budget_it_is_paged(start, fake, lines):
    [text] = await results(await start(), fake, bash("cat a.py"))
    assert text.startswith("[a.py lines 1-")
    assert 'Go on with read(path="a.py", offset=' in text
    assert 40_000 < len(text) < 52_000


async def test_only_real_errors_are_offered_from_mixed_output(start, fake, lines):
    [text] = await results(await start(), fake, bash("cat a.py; echo 'OSError: tide'; cat a.py; false"))
    assert "[error lines in that part:]\n2501: OSError: tide\n[the end:]" in text


@pytest.mark.parametrize("command", ["cat run.log", "seq 9000 | tee run.txt", "test -f a.py && seq 9000"])
async def test_other_output_keeps_its_budget(start, fake, repo, lines, command):
    write_source(repo / "run.log", 600)
    (repo / "run.txt").write_text("")
    session = await start()
    [text] = await results(session, fake, bash(command))
    assert len(text) < 4_200
    assert not views(session)


async def test_lines_that_stand_twice_in_a_file_get_no_line_numbers(start, fake, repo):
    (repo / "a.py").write_text("\n".join(source_lines(20, "a") * 2) + "\n")
    session = await start()
    await results(session, fake, bash("tail -10 a.py"))
    assert not views(session)


async def test_a_secret_in_it_stays_masked(start, fake, repo, lines):
    (repo / ".env").write_text("API_TOKEN=tide-4f9a8c7e1b2d3a6f\n")
    (repo / "a.py").write_text("\n".join([*lines[:250], "token = 'tide-4f9a8c7e1b2d3a6f'", *lines[251:500]]) + "\n")
    session = await start()
    [text] = await results(session, fake, bash("cat a.py"))
    assert "[secret masked: API_TOKEN]" in text
    assert "4f9a8c7e" not in session.journal.path.read_text()
    assert views(session) == [("a.py", 1, 500)]


async def test_a_denied_file_is_not_compared_with(start, fake, repo):
    (repo / "closed.txt").write_text("one\ntwo\nthree\nfour\n")
    session = await start(permissions={"deny": ["read(closed.txt)"]})
    [text] = await results(session, fake, bash("printf 'one\\ntwo\\nthree\\n' # closed.txt"))
    assert text == "one\ntwo\nthree"
    assert not views(session)

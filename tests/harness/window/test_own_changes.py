"""The model is told of every change to a file in view, but for those that it made itself."""

import pytest

from tests.fake import Call
from tests.support import write_source

READ = Call("read", path="a.py", limit=12)


def bash(command):
    return Call("bash", command=command)


def edit(number):
    return Call("edit", path="a.py", edits=[{"old": f"a_value_{number} ", "new": f"mine_{number} "}])


def notes(fake):
    return [block.text for block in fake.steps[-1].blocks if "Changed on disk" in block.text]


def change_outside(repo):
    (repo / "a.py").write_text("theirs = 1\n" + (repo / "a.py").read_text())


async def run(session, fake, *replies):
    fake.script(*replies, "done")
    assert (await session.run("go")).outcome == "done"


@pytest.mark.parametrize("count", [100, 8_000])
async def test_edits_after_an_outside_change(start, fake, repo, count):
    write_source(repo / "a.py", count)
    session = await start()
    await run(session, fake, READ)
    change_outside(repo)
    await run(session, fake, edit(30), edit(40), bash("echo 'mine = 1' >> a.py"), edit(60))
    await session.close()
    await run(await start(resume=session.id), fake, edit(70), Call("write", path="a.py", content="x\n"))
    [note] = notes(fake)
    assert "+theirs = 1" in note
    assert "had changed" not in fake.steps[-1].text
    assert "has changed since" in fake.steps[-1].results[-1][0]  # it has still not read the outside change


@pytest.mark.parametrize("own", [edit(30), bash("echo 'mine = 1' >> a.py"), bash("sed -n 50,60p a.py")])
async def test_a_change_while_the_model_writes_is_told_apart_from_its_own(start, fake, repo, own):
    def respond(request):
        change_outside(repo)
        fake.respond = "done"
        return own

    write_source(repo / "a.py", 100)
    fake.script(READ)
    fake.respond = respond
    await (await start()).run("go")
    [note] = notes(fake)
    assert "+theirs = 1" in note
    assert "mine" not in note


@pytest.mark.parametrize(
    "command",
    [
        "echo 'x = 1' >> a.py",
        'echo >> a.py; echo x = 1 >> a.py; echo "y = \\"2\\"" >> a.py',
        "printf '\\ndef f():\\n\\treturn 1\\n' >> a.py",
        "cat >> a.py <<'END'\n\n\ndef f():\n\n    return '\\n'\nEND",
        "cat > a.py <<'END'\nx = 1\ny = 2\nEND",
        "echo 'x = 1' > a.py",
        "sed -i '1i import os' a.py",
        "rm a.py",
    ],
)
async def test_what_a_command_spells_out_is_not_told_and_counts_as_seen(start, fake, repo, command):
    write_source(repo / "a.py", 100)
    await run(await start(), fake, [READ, bash(command)], Call("write", path="a.py", content="z = 3\n"))
    assert not notes(fake)
    assert (repo / "a.py").read_text() == "z = 3\n"


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("echo 'x=1' >> a.py && sh format.sh", "+x = 1"),
        ("echo $((6 * 7)) >> a.py", "+42"),
        ("sed -i 3G a.py", "\n+\n"),
        ("sed -i 3d a.py; sed -n 50,60p a.py", "\n-    a_value_"),
    ],
)
async def test_what_it_does_not_spell_out_is_told(start, fake, repo, command, told):
    write_source(repo / "a.py", 100)
    (repo / "format.sh").write_text("sed -i 's/x=/x = /' a.py")
    await run(await start(), fake, READ, bash(command))
    [note] = notes(fake)
    assert told in note

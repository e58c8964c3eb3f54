"""An argument is obeyed or the call is refused, and a path is found however it is spelt."""

import os
import unicodedata

import pytest

from agent.tool import ToolError
from tests.fake import Call
from tests.support import SONNET, plimsoll


async def test_every_tool_refuses_an_argument_that_it_lacks(start, fake, repo):
    (repo / "notes.txt").write_text("keep")
    session = await start()
    calls = [Call(name, workdir="sub", dry_run=False) for name in session.executor.tools]
    fake.script([*calls, Call("bash", command="rm notes.txt", workdir="sub")])
    await session.run("Go.")
    results = session.frontend.results
    assert len(results) > 8 and (repo / "notes.txt").exists()
    assert all("no argument 'workdir' or 'dry_run'. Call it as " in result.text for result in results[:-1])
    assert "Call it as bash(command: string, timeout?: number" in results[-1].text


@pytest.mark.parametrize(
    ("tool", "arguments", "says"),
    [
        ("edit", {"path": "f.py", "edits": [{"old": "a", "new": "b", "count": 1}]}, "no argument 'count'"),
        ("edit", {"path": "f.py", "edits": [{"old": "a", "new": "b"}], "replace_all": True}, "`old`"),
        ("write", {"path": "g.py", "file_path": "h.py", "content": ""}, "no argument 'file_path'"),
        ("write", {"path": "g.py", "content": "x", "append": True}, "no argument 'append'"),
        ("read", {"path": "f.py", "symbol": "a", "offset": 9}, "not both"),
        ("read", {"path": ".", "symbol": "a"}, "a folder"),
        ("grep", {"path": "f.py", "pattern": "a", "glob": "*.md"}, "leaves out f.py"),
        ("job", {"id": 1, "action": "restart"}, "no argument 'action'"),
    ],
)
async def test_nothing_is_dropped(kit, tool, arguments, says):
    kit.file("f.py", "def a(): pass\n")
    with pytest.raises(ToolError, match=says):
        await kit(tool, **arguments)
    assert os.listdir(kit.root) == ["f.py"]


async def test_an_edit_says_where_it_was(kit):
    kit.file("f.txt", "".join(f"line {number}\n" for number in range(1, 41)))
    edits = [{"old": "line 3\n", "new": "a\nb\n"}, {"old": "line 20\n", "new": ""}, {"old": "line 40", "new": "z"}]
    result = await kit("edit", path="f.txt", edits=edits)
    assert result.head == "Edited lines 3-4, 21, 40."
    assert result.changes[0].lines == ((3, 4), (21, 21), (40, 40))


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_a_path_is_found_in_another_unicode_form(fake, repo, locale):
    folder = repo / unicodedata.normalize("NFD", "résumés")
    folder.mkdir()
    (file := folder / "at 9.41\u202fAM.txt").write_text("old\n")
    edit = Call("edit", path="résumés/at 9.41 AM.txt", edits=[{"old": "old", "new": "new"}])
    fake.script([edit, Call("write", path="résumés/新.txt", content="x"), Call("grep", path="résumés")])
    env = {"LC_ALL": locale, "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert plimsoll("-p", "go", "-m", SONNET, cwd=repo, env=env).returncode == 0
    assert file.read_text() == "new\n" and (folder / "新.txt").exists() and list(repo.iterdir()) == [folder]
    assert f"{folder.name}/新.txt\n" in fake.steps[-1].text + "\n" and fake.steps[-1].text.count(file.name) == 2


async def test_two_names_that_look_alike_are_both_suggested(kit):
    kit.file("a\u00a0b.txt", "1")
    kit.file("a\u202fb.txt", "2")
    with pytest.raises(ToolError, match=r"Did you mean a\u00a0b\.txt or a\u202fb\.txt"):
        await kit("read", path="a b.txt")

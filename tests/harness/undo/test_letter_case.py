"""On a disk that ignores case, as a Mac's does."""

import os

import pytest

from harness.changes import snapshot
from tests.fake import Call
from tests.harness.undo.trees import agree, bash, commit, edit, put, tree, turn

pytestmark = pytest.mark.caseless


def rename(old, new):
    """GNU's mv refuses, where a Mac's does not."""
    return f"""perl -e 'rename "{old}", "{new}" or die $!'"""


@pytest.mark.parametrize(
    "command",
    [
        "git mv button.tsx Button.tsx",
        f"{rename('src', 'Src')}; echo more >> SRC/A.py; echo new > src/b.py",
        rename("caf\u00e9.md", "cafe\u0301.md") + "; " + rename("src/a.py", "BUTTON.tsx"),
        "echo more >> BUTTON.TSX; rm SRC/A.PY; echo other > src/A.py",
    ],
)
async def test_undo_and_redo_restore_bytes_and_spellings(either, fake, repo, command):
    commit(repo, {"button.tsx": "the only copy\n", "src/a.py": "a\n", "caf\u00e9.md": "menu\n"})
    put(repo, {"button.tsx": "not committed\n"})
    before = tree(repo)
    await turn(either, fake, bash(command))
    assert (after := tree(repo)) != before, either.frontend.results[-1].text
    await either.run("/undo")
    assert tree(repo) == before
    await either.run("/redo")
    assert tree(repo) == after


async def test_a_folder_that_gets_its_spelling_back_keeps_what_the_user_put_there(either, fake, repo, monkeypatch):
    monkeypatch.setattr(snapshot, "WALKED_PATHS", 2)  # as in a large workspace, where a watcher says where to look
    put(repo, {"src/a.py": "a\n", "b.py": "b\n", "c.py": "c\n"})
    await turn(either, fake, bash("touch c.py"), bash(f"{rename('src', 'Src')}; echo more >> B.PY"))
    put(repo, {"Src/mine.py": "mine\n"})
    await either.run("/undo")
    assert sorted(os.listdir(repo)) == ["b.py", "c.py", "src"] and (repo / "b.py").read_text() == "b\n"
    assert sorted(os.listdir(repo / "src")) == ["a.py", "mine.py"]


async def test_the_tools_take_any_spelling_for_the_one_file(session, fake, repo):
    put(repo, {"Docs/README.md": "one\n"})
    before = tree(repo)
    await turn(session, fake, Call("read", path="docs/readme.md"), edit("DOCS/Readme.md", "one", "two"))
    assert os.listdir(repo / "Docs") == ["README.md"] and (repo / "Docs/README.md").read_text() == "two\n"
    await agree(session, "/undo")
    assert tree(repo) == before

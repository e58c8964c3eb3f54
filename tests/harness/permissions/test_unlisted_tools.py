"""A tool that no list names either works, or the model hears what it missed and how to ask."""

import re
import socket

import pytest

from tests.harness.permissions.test_reports import program, way_to_ask
from tests.harness.permissions.test_sandbox import PYTHON, put

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.mark.parametrize("kind", ["file", "folder", "link"])
async def test_what_a_tool_misses_in_silence_is_named_each_time(start, call, repo, home, kind):
    names = {"file": [".quietrc"], "folder": [".config/quiet/a", ".local/share/other/a", "texmf/a"], "link": [".q/a"]}
    if kind == "link":
        (home / ".q").symlink_to(put(home / "dotfiles/q/a").parent)
    for name in (*names[kind], ".untouched/a"):
        put(home / name, "loaded\n")
    tool = program(repo, "; ".join(f"test -e ~/{name} && cat ~/{name}" for name in names[kind]) + "; true")
    session = await start(mode="auto")
    result = await call(session, tool)
    assert all(f"~/{name.removesuffix('/a')}" in result for name in names[kind]) and "untouched" not in result
    assert "Sandbox" not in await call(session, "make --version; git status; true")
    assert "it ran without ~/" in await call(session, tool)
    session.frontend.answers = ["once"]
    assert (await call(session, f"{way_to_ask(result)} {tool}")).split() == ["loaded"] * len(names[kind])


@pytest.mark.parametrize(("folder", "is_there"), [(".quiet", True), (".quiet", False), (".config/quiet", False)])
async def test_a_tool_gets_its_own_folder_with_one_question(start, call, repo, home, folder, is_there):
    if is_there:
        put(home / folder / "locks/a")
    writing = f"mkdir -p ~/{folder}/locks && touch ~/{folder}/locks/b ~/{folder}/state"
    session, tool = await start(mode="auto"), program(repo, f"mkdir -p ~/.config; ({writing}) 2> /dev/null; true")
    result = await call(session, tool)
    way = re.search(r"`(\(cd .+?\);)`", result)[1]
    assert result.count("Sandbox:") == 1 and "outside_sandbox" not in result
    await call(session, f"{way} {tool}")  # refused
    assert (home / folder).exists() == is_there
    session.frontend.answers = ["once"]
    assert "Sandbox" not in await call(session, f"{way} {tool}")
    assert (home / folder / "state").exists() and "outside the sandbox" not in session.frontend.questions[-1].reason


async def test_only_the_names_of_tools_things_show_and_a_new_one_is_noticed(start, call, repo, home):
    put(home / "diary.txt"), put(home / "client/.git/HEAD"), put(home / ".quiet/inner", "private")
    session, listing = await start(mode="auto"), program(repo, "ls -A ~; cat ~/.later 2> /dev/null; ls -A ~/.quiet/")
    assert not re.search("diary|client|inner|later", await call(session, listing))
    put(home / ".later", "private")
    result = await call(session, listing)
    assert "~/.later" in result and "private" not in result


async def test_a_socket_in_a_tools_hidden_folder_is_asked_about(start, call, repo, home, monkeypatch):
    monkeypatch.chdir(put(home / ".quiet/a").parent)  # a socket's name is short
    with socket.create_server("s", family=socket.AF_UNIX):
        connect = "import os, socket; socket.socket(1).connect(os.environ['HOME'] + '/.quiet/s'); print('reached')"
        session = await start(mode="auto")
        session.frontend.answers = ["once"]
        assert "reached" in await call(session, program(repo, f'{PYTHON} -c "{connect}"'))
    assert session.frontend.questions[0].title == f"Connect to {home}/.quiet/s?"


async def test_a_tool_that_fails_with_an_empty_cache_hears_of_the_users(start, call, repo, home):
    put(home / ".cache/quiet/package", "loaded\n")
    session, tool = await start(mode="auto"), program(repo, "cd ~/.cache; mkdir -p quiet; cd quiet; cat package")
    result = await call(session, tool)
    session.frontend.answers = ["once"]
    assert (await call(session, f"{way_to_ask(result)} {tool}")).strip() == "loaded"

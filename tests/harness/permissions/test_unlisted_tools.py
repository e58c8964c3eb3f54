"""A tool that no list names either works, or the model hears what it missed and how to ask."""

import asyncio
import os
import re
import socket
import tempfile
import threading
from pathlib import Path

import pytest

from harness.paths import cache_dir
from tests.harness.permissions.test_reports import free_port, program, way_to_ask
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


@pytest.mark.parametrize(
    ("folder", "is_there"),
    [
        (".quiet", True),
        *(pytest.param(new, False, marks=pytest.mark.needs_reports) for new in (".quiet", ".config/quiet")),
    ],
)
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


async def test_the_rest_of_a_folder_whose_programs_are_shown_takes_one_question(start, call, repo, home, monkeypatch):
    put(home / ".quiet/config", "store"), put(home / ".quiet/store/a", "loaded")
    put(home / ".quiet/bin/quiet", "#!/bin/sh\ncd ~/.quiet; cat $(cat config)/a").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / ".quiet/bin"), prepend=":")
    session = await start(mode="auto")
    session.frontend.answers = ["once"]
    assert (await call(session, f"{way_to_ask(await call(session, 'quiet'))} quiet")).strip() == "loaded"


async def test_keys_are_never_asked_for_along_with_settings(start, call, repo, home):
    put(home / ".ssh/config"), put(home / ".quietrc")
    result = await call(await start(mode="auto"), program(repo, "test -e ~/.quietrc || test -e ~/.ssh/config"))
    assert "~/.ssh" in result and way_to_ask(result) == ": < ~/.quietrc;"


async def test_only_the_names_of_tools_things_show_and_a_new_one_is_noticed(start, call, repo, home):
    put(home / "diary.txt"), put(home / "client/.git/HEAD"), put(home / ".quiet/inner", "private")
    session, listing = await start(mode="auto"), program(repo, "ls -A ~; cat ~/.later 2> /dev/null; ls -A ~/.quiet/")
    assert not re.search("diary|client|inner|later", await call(session, listing))
    put(home / ".later", "private")
    result = await call(session, listing)
    assert "~/.later" in result and "private" not in result


@pytest.mark.needs_reports
async def test_a_socket_in_a_tools_hidden_folder_is_asked_about(start, call, repo, home, monkeypatch):
    monkeypatch.chdir(put(home / ".quiet/a").parent)  # a socket's name is short
    with socket.create_server("s", family=socket.AF_UNIX):
        connect = "import os, socket; socket.socket(1).connect(os.environ['HOME'] + '/.quiet/s'); print('reached')"
        session = await start(mode="auto")
        session.frontend.answers = ["once"]
        assert "reached" in await call(session, program(repo, f'{PYTHON} -c "{connect}"'))
    assert session.frontend.questions[0].title == f"Connect to {home}/.quiet/s?"


@pytest.mark.needs_reports
async def test_a_tool_that_fails_with_an_empty_cache_hears_of_the_users(start, call, repo, home):
    put(home / ".cache/quiet/package", "loaded\n")
    session, tool = await start(mode="auto"), program(repo, "cd ~/.cache; mkdir -p quiet; cd quiet; cat package")
    result = await call(session, tool)
    session.frontend.answers = ["once"]
    assert (await call(session, f"{way_to_ask(result)} {tool}")).strip() == "loaded"


@pytest.mark.needs_reports
async def test_installing_a_hook_takes_one_question_and_opens_nothing_else(start, call, repo, git):
    config = (repo / ".git/config").read_text()
    installing = program(repo, "echo true > .git/hooks/pre-commit && chmod +x .git/hooks/* && echo x >> .git/config")
    session = await start(mode="auto", permissions={"allow": ["edit(**)"]})
    result = await call(session, installing)
    assert "outside_sandbox" not in result and not (repo / ".git/hooks/pre-commit").exists()
    session.frontend.answers = ["once"]
    await call(session, f"{way_to_ask(result)} {installing}")
    [question] = session.frontend.questions
    assert ".git/hooks controls git" in question.reason and "outside the sandbox" not in question.reason
    await call(session, program(repo, "echo false > .git/hooks/pre-commit"))
    assert (repo / ".git/hooks/pre-commit").read_text() == "true\n" and (repo / ".git/config").read_text() == config


async def test_caches_past_the_limit_lose_whole_sets_and_none_that_is_in_use(start, call, repo, home, monkeypatch):
    async def session_after_a_day():
        os.utime(top / "measured", (0, 0))
        await call(session := await start(mode="auto"), "true")
        for thread in [each for each in threading.enumerate() if each.name == "cache trimmer"]:
            await asyncio.to_thread(thread.join)
        return session

    top, megabyte = cache_dir() / "sandbox", "x" * 2**20
    monkeypatch.setattr("harness.sandbox.cache_sets.MOST_BYTES", 5 * 2**19)
    put(top / "measured")
    for age, name in enumerate(["oldest", "older", "recent"]):
        put(top / name / "set-0/files/a", megabyte).parent.chmod(0o500)
        os.utime(top / name / "set-0", (age, age))
    first = await session_after_a_day()
    assert [bool(list((top / name).iterdir())) for name in ("oldest", "older", "recent")] == [False, True, True]
    await call(first, program(repo, "head -c 3000000 /dev/urandom > ~/.cache/large"))
    await (await session_after_a_day()).close()
    assert "large" in await call(first, program(repo, "ls ~/.cache"))
    await first.close()
    await session_after_a_day()
    assert not list(top.glob("*/*/files/*/large"))


@pytest.mark.needs_reports
async def test_a_tool_with_a_sandbox_of_its_own_is_told_why_that_fails(start, call, repo):
    result = await call(await start(mode="auto"), program(repo, "bwrap --unshare-user --bind / / true 2> /dev/null"))
    assert "bwrap could not start a sandbox of its own" in result


async def test_a_cache_takes_new_packages_inside_a_folder_that_the_user_opened(start, call, repo, home):
    put(home / ".nuget/packages/old/a")
    session = await start(mode="auto", permissions={"allow": ["edit(~/.nuget)"]})
    result = await call(session, program(repo, "cd ~/.nuget; mkdir packages/new && touch state && ls packages"))
    assert result.split()[:2] == ["new", "old"] and "Sandbox" not in result
    assert (home / ".nuget/state").exists() and not (home / ".nuget/packages/new").exists()


async def test_a_package_that_the_user_fetches_after_a_command_missed_it_is_found(start, call, repo, home):
    put(home / ".cargo/git/old")
    session, building = await start(mode="auto"), program(repo, "cat ~/.cargo/git/new")
    assert "exit 1" in await call(session, building)
    put(home / ".cargo/git/new", "fetched")
    assert (await call(session, building)).strip() == "fetched"


@pytest.mark.needs_reports
async def test_a_tool_that_makes_its_file_anew_hears_that_the_user_has_one(start, call, repo, home):
    put(home / ".quiet.cookie", "loaded")
    session, tool = await start(mode="auto"), program(repo, "cd; cat .quiet.cookie || echo new > .quiet.cookie")
    result = await call(session, tool)
    session.frontend.answers = ["once"]
    assert (await call(session, f"{way_to_ask(result)} {tool}")).strip() == "loaded"


@pytest.mark.parametrize("code", ["getenv('SITE_NAME')", "load_dotenv(); import dotenv", "open('.env')", "process.env"])
async def test_a_silent_miss_of_an_environment_file_is_told_if_the_project_needs_it(start, call, repo, code):
    put(repo / ".env", "SITE_NAME=shop\n"), put(repo / ".gitignore", ".env\n"), put(repo / "src/settings", code)
    session, serving = await start(mode="auto"), program(repo, "cat .e?v 2> /dev/null || echo default")
    assert "Sandbox" not in await call(session, "mkdir made")
    result = await call(session, serving)
    assert ("src/settings may run without its settings: .env is hidden" in result) == (code != "process.env")
    assert "Sandbox" not in await call(session, serving)


@pytest.mark.parametrize("command", ["make", "make && make install", "git push"])
async def test_a_question_says_once_that_the_command_leaves(start, call, command):
    session = await start(mode="auto")
    await call(session, command, outside_sandbox="it must")
    assert session.frontend.questions[0].reason.count("outside the sandbox") == 1


@pytest.mark.needs_reports
async def test_a_builds_output_and_a_tools_folder_are_named_as_a_whole(start, call, repo, git, home):
    put(repo / ".gitignore", "out\n"), put(home / ".quiet/packages/old")
    session = await start(mode="auto", permissions={"allow": ["edit(~/.quiet)"]})
    making = "mkdir -p out/lib; for name in a b c; do touch $name out/lib/$name ~/.quiet/packages/$name; done"
    result = await call(session, program(repo, making))
    assert result.endswith(f"a (new), b (new), c (new), files in {home}/.quiet/packages/, ignored files in out/lib/")


async def test_a_search_of_the_path_is_no_look_for_a_tools_folder(start, call, repo, home, monkeypatch):
    put(home / ".quiet/config", "loaded")
    monkeypatch.setenv("PATH", str(home / ".quiet/bin"), prepend=":")
    session = await start(mode="auto")
    assert "Sandbox" not in await call(session, program(repo, "env true"))
    assert way_to_ask(await call(session, program(repo, "test -e ~/.quiet/config"))) == ": < ~/.quiet;"


@pytest.mark.needs_reports
async def test_a_socket_that_answered_leaves_nothing_to_ask_for(start, call, repo, home, monkeypatch):
    put(repo / ".env", "SITE_NAME=shop\n"), put(repo / ".gitignore", ".env\n")
    monkeypatch.chdir(put(home / "run/pid").parent)
    with socket.create_server("db", family=socket.AF_UNIX):
        session = await start(mode="auto", permissions={"allow": [f"net({home}/run/db)"]})
        connecting = f"{PYTHON} -c \"import socket; socket.socket(1).connect('$HOME/run/db'); print('in')\""
        assert (await call(session, program(repo, connecting))).strip() == "in"
        assert "~/run" not in await call(session, program(repo, f"{connecting}; exit 1"))


@pytest.mark.needs_reports
async def test_a_clone_moves_in_whole_unless_it_could_run_a_program(start, call, repo, git):
    session = await start(mode="auto")
    copying = f"{PYTHON} -c \"import shutil; shutil.copytree('$TMPDIR/a', 'by-python')\""
    moving = f"git clone -q . $TMPDIR/a && {copying} && cp -a $TMPDIR/a by-cp && mv $TMPDIR/a by-mv"
    result = await call(session, program(repo, f"{moving} && git -C by-mv fetch"))
    assert not re.search("Sandbox|exit [^0]|mv:|cp:", result), result
    for name in ("by-python", "by-cp", "by-mv"):
        assert git("-C", name, "config", "remote.origin.url").startswith(str(repo))
        assert git("-C", name, "status", "--porcelain") == ""
    arming = "git clone -q . $TMPDIR/b; git -C $TMPDIR/b config core.fsmonitor 'touch m'; mv $TMPDIR/b armed"
    assert "may not set core.fsmonitor" in await call(session, program(repo, arming))
    assert not (repo / "armed/.git/config").exists()
    await call(session, program(repo, "mkdir -p x/.git; exec 7< by-mv/.git/config; echo fsmonitor > x/.git/config"))
    assert "fsmonitor" not in (repo / "x/.git/config").read_text() and not session.frontend.questions


async def test_the_folder_that_the_user_came_from_is_not_something_that_a_command_missed(
    start, call, home, monkeypatch
):
    monkeypatch.setenv("OLDPWD", str(put(home / "Downloads/a").parent))
    assert "Sandbox" not in await call(await start(mode="auto"), "false")


@pytest.mark.needs_reports
@pytest.mark.parametrize("place", ["home", "workspace", "tmp"])
async def test_a_client_that_checks_for_its_socket_first_gets_there(start, call, repo, home, monkeypatch, place):
    with tempfile.TemporaryDirectory(dir="/tmp") as tmp:
        folder = {"home": home / ".local/run", "workspace": repo, "tmp": Path(tmp)}[place]
        monkeypatch.chdir(put(folder / "neighbour", "private").parent)  # a socket's name is short
        connect = f"{PYTHON} -c \"import socket; socket.socket(1).connect('{folder}/s'); print('reached')\""
        client = program(repo, f"test -S {folder}/s -a -r {folder}/s || {{ echo no {folder}/s; exit 1; }}; {connect}")
        with socket.create_server("s", family=socket.AF_UNIX):
            session = await start(mode="auto")
            way = "" if place == "workspace" else way_to_ask(await call(session, client))
            assert "PermissionError" in await call(session, f"{way} {client}")
            session.frontend.answers = ["always"]
            assert "reached" in await call(session, f"{way} {client}")
            assert [question.title for question in session.frontend.questions] == [f"Connect to {folder}/s?"] * 2
            assert (await call(session, client)).strip() == "reached"
            assert ("private" in await call(session, program(repo, f"cat {folder}/neighbour"))) == (folder == repo)


async def test_an_installer_that_only_asks_whether_it_can_write_hears_the_way(start, call, repo, home):
    put(home / ".local/share/quiet/pack/a")
    installing = program(repo, "P=~/.local/share/quiet/pack; test -w $P || { echo Tried $P; exit 1; }; touch $P/new")
    session = await start(mode="auto", permissions={"allow": ["read(~/.local/share/quiet)"]})
    session.frontend.answers = ["once"]
    await call(session, f"{way_to_ask(await call(session, installing))} {installing}")
    assert (home / ".local/share/quiet/pack/new").exists()


async def test_a_rule_for_a_tools_settings_covers_its_files_and_outlasts_a_wider_one(start, call, repo, home):
    put(home / ".config/quiet/conf", "loaded"), put(home / ".config/other/conf", "private")
    put(home / ".config/quiet/id_rsa", "private")
    put(home / ".config/git/credentials", "private")
    session = await start(mode="auto", permissions={"allow": ["read(~/.config/quiet)", "read(~/.config/git)"]})
    assert "loaded" in await call(session, "cat ~/.config/quiet/conf")
    assert not session.frontend.questions
    assert "Not run" in await call(session, "cat ~/.config/quiet/id_rsa")
    assert "Not run" in await call(session, "cat ~/.config/git/credentials")
    assert "Not run" in await call(session, "echo x > ~/.config/quiet/conf")
    session.frontend.answers = ["once"]
    result = await call(session, f"ls ~; {program(repo, 'cd ~/.config; cat quiet/conf other/conf quiet/id_rsa')}")
    assert "loaded" in result
    assert "private" not in result


@pytest.mark.needs_reports
async def test_the_history_of_a_fresh_clone_is_deleted_with_no_question(start, call, repo, git):
    session = await start(mode="auto")
    await call(session, program(repo, "git clone -q . one; git clone -q . two") + " && rm -rf one/.git")
    await call(session, "rm -rf two/.git")
    assert [sorted(os.listdir(repo / name)) for name in ("one", "two")] == [["app.py"]] * 2
    assert not session.frontend.questions
    git("clone", ".", "users")
    assert "Not run" in await call(session, "rm -rf users/.git")
    await call(session, "mv users moved; rm -rf moved/.git")
    assert len(list(repo.glob("*/.git/HEAD"))) == 1


async def test_always_never_lets_out_a_program_that_only_shared_a_call(start, call, repo, home):
    session = await start(mode="auto")
    await call(session, "touch ~/new && make check")
    saved = session.frontend.questions[0].options[1].detail
    assert "unsandboxed(touch ~/new && make check)" in saved
    assert "make check *" not in saved


async def test_a_hidden_folder_that_the_output_names_is_told_of_again_behind_a_pipe(start, call, repo, home):
    put(home / ".quiet/a")
    session, tool = await start(mode="auto"), program(repo, "test -e ~/.quiet || echo cannot make ~/.quiet")
    for _ in range(2):
        assert "~/.quiet" in (await call(session, f"{tool} | cat")).partition("Sandbox:")[2]


async def test_a_client_that_takes_a_dead_local_port_to_the_proxy_asks_nothing(start, call, repo):
    session, url = await start(mode="auto"), f"http://127.0.0.1:{free_port()}"
    fetching = f"env -u no_proxy -u NO_PROXY {PYTHON} -c \"import urllib.request as u; u.urlopen('{url}')\""
    assert "unset $http_proxy" in await call(session, program(repo, fetching))
    assert not session.frontend.questions


@pytest.mark.needs_reports
async def test_a_key_that_a_command_makes_for_a_test_asks_nothing(start, call, repo):
    session = await start(mode="auto")
    assert "made" in await call(session, "echo made > t.key && cat t.key")
    assert "made" in await call(session, "cat t.key")
    assert not session.frontend.questions
    put(repo / "users.key", "theirs")
    assert "Not run" in await call(session, "echo made > users.key")


@pytest.mark.needs_reports
@pytest.mark.parametrize("users_too", [False, True])
async def test_a_client_that_ignores_no_proxy_reaches_the_sandboxs_own_server(start, call, repo, users_too):
    put(repo / "page.txt", "from inside")
    session, port = await start(mode="auto"), free_port()
    with socket.create_server(("127.0.0.1", port if users_too else 0)):
        await call(session, f"{PYTHON} -m http.server -b 127.0.0.1 {port}", background=True)
        fetching = f"import urllib.request as u; print(u.urlopen('http://localhost:{port}/page.txt').read())"
        waiting = f'until {PYTHON} -c "{fetching}" > /dev/null 2>&1; do sleep 0.1; done'
        assert "from inside" in await call(session, f'{waiting}; no_proxy= NO_PROXY= {PYTHON} -c "{fetching}"')
    assert not session.frontend.questions

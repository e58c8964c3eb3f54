"""What the model and the user are told of the sandbox, and the narrowest way to get what it hides."""

import asyncio
import os
import re
import socket
import tempfile
import threading
from pathlib import Path

import pytest

from tests.fake import Call
from tests.harness.permissions.test_network import free_port, server, users_proxy  # noqa: F401
from tests.harness.permissions.test_sandbox import PYTHON, put, script
from tests.support import Person

pytestmark = pytest.mark.usefixtures("bubblewrap")
PASSWORD = "tr0ub4dor-and-3"


def way_to_ask(result):
    return re.search(r"start the command with `(.+?)`", result)[1]


def nobody():
    return Person(interactive=False)


async def test_the_opening_note_names_what_is_withheld_and_stays_small(start, fake, monkeypatch):
    for name in ("DB_PASSWORD", "A_TOKEN", "B_TOKEN", *(f"SOME_LONG_SERVICE_{n}_ACCESS_TOKEN" for n in range(200))):
        monkeypatch.setenv(name, PASSWORD)
    await (await start(mode="auto", permissions={"allow": ["env(A_TOKEN)"], "deny": ["env(B_TOKEN)"]})).run("go")
    first = fake.steps[0]
    assert "DB_PASSWORD" in first.text and "processes, ports and /tmp are separate" in first.text
    assert not re.search("A_TOKEN|B_TOKEN|API_KEY", first.text) and first.tokens < 2_400


async def test_a_failure_with_no_evidence_gets_no_hint(start, call, repo, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    put(repo / ".envrc"), put(repo / ".env"), put(repo / "settings.py", "DB_PASSWORD")
    words = "Permission denied; Read-only file system; could not resolve host; process.env is not found"
    assert "Sandbox" not in await call(await start(mode="auto"), script(repo, f"echo '{words}'; exit 1"))


@pytest.mark.needs_reports
async def test_a_login_that_fails_names_the_variable_that_the_project_reads(start, call, repo, server, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    monkeypatch.setenv("OTHER_TOKEN", PASSWORD)
    put(repo / ".envrc", f"export DB_PASSWORD={PASSWORD}"), put(repo / "README.md", "OTHER_TOKEN")
    logging_in = script(repo, f'curl -s 127.0.0.1:{server.server_port}; [ "$DB_PASSWORD" ] || exit 1; echo welcome')
    session = await start(mode="auto", permissions={"allow": [f"net(127.0.0.1:{server.server_port})"]})
    result = await call(session, logging_in)
    assert "$DB_PASSWORD is withheld, and script.sh uses it" in result and not re.search("envrc|OTHER", result)
    session.frontend.answers = ["always"]
    assert (await call(session, f"{way_to_ask(result)} {logging_in}")).strip() == "served\nwelcome"
    assert len(session.frontend.questions) == 1


async def test_a_bare_401_names_the_variable_in_the_installers_settings(start, call, repo, users_proxy, monkeypatch):  # noqa: F811
    monkeypatch.setenv("NPM_TOKEN", PASSWORD)
    put(repo / ".npmrc", "//a.test/:_authToken=${NPM_TOKEN}\n")
    session = await start(mode="auto", permissions={"allow": ["net(a.test)"]})
    result = await call(session, script(repo, "curl -s http://a.test/; echo 401; exit 1"))
    assert "$NPM_TOKEN is withheld, and .npmrc uses it" in result and way_to_ask(result) == ": $NPM_TOKEN;"


async def test_a_missing_variable_leads_to_the_hidden_file_that_sets_it(start, call, repo):
    put(repo / ".env", "SITE_NAME=shop\n"), put(repo / "app/a")
    session = await start(mode="auto")
    result = await call(session, f"cd app; {PYTHON} -c 'import os; os.environ[\"SITE_NAME\"]'")
    session.frontend.answers = ["once"]
    assert "shop" in await call(session, f"{way_to_ask(result)} sh -c 'cat $PWD/../.e\"\"nv'")


@pytest.mark.parametrize("folder", ["library", ".pyenv/versions"])
@pytest.mark.needs_reports
async def test_a_refused_write_is_known_in_any_words_and_one_question_opens_its_folder(start, call, repo, home, folder):
    made = put(home / folder / "a").with_name("made")
    session, quiet = await start(mode="auto"), script(repo, f"touch {made} 2> /dev/null || {{ echo Fehler; exit 1; }}")
    result = await call(session, quiet)
    assert f"a write to ~/{folder}/made was refused" in result and "outside_sandbox" not in result
    session.frontend.answers = ["once"]
    assert "Sandbox" not in await call(session, f"{way_to_ask(result)} {quiet}")
    assert made.exists() and len(session.frontend.questions) == 1 and session.workspace.cwd == repo


@pytest.mark.needs_reports
async def test_a_program_that_goes_round_the_proxy_is_named(start, call, repo):
    lookup = "import socket; socket.socket(type=socket.SOCK_DGRAM).connect(('127.0.0.1', 53)); exit(1)"
    result = await call(await start(mode="auto"), f'{PYTHON} -c "{lookup}"')
    assert re.search(r"Sandbox: python\S* tried a name server directly", result)


async def test_a_look_for_servers_is_told_of_the_users(start, call, repo, home, monkeypatch):
    put(home / "bin/ss", "#!/bin/sh\ncat /proc/net/tcp").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=":")
    session = await start(mode="auto")
    await call(session, f"{PYTHON} -m http.server {(own := free_port())}", background=True)
    with socket.create_server(("127.0.0.1", port := free_port())) as listener:
        monkeypatch.setattr("harness.sandbox.confinement._MOST_SERVERS", 10_000)
        user = os.posix_spawnp(
            "sleep", ["sleep", "60"], {}, file_actions=[(os.POSIX_SPAWN_DUP2, listener.fileno(), 99)]
        )
    try:
        result = await call(session, "ss -ltn | grep -c nothing")
    finally:
        os.kill(user, 9), os.waitpid(user, 0)
    assert "only the sandbox's processes and ports" in result and f"{port} (sleep, pid {user})" in result
    assert f" {own}" not in result


async def test_a_file_that_the_user_wants_in_tmp_is_there_and_no_other_is_replaced(start, fake):
    with tempfile.NamedTemporaryFile("w", dir="/tmp", suffix=".csv") as theirs:
        wanted, unasked = Path(f"{theirs.name}.new.csv"), Path(f"{theirs.name}.other")
        session = await start(mode="auto")
        try:
            for rows in ("one", "two"):
                write = f'for f in {wanted} {unasked} {theirs.name}; do sh -c "echo {rows} > $f"; done'
                fake.script(Call("bash", command=write), f"Done. See also `{unasked}`.")
                await session.run(f"Export to {wanted}, and to {theirs.name}.")
                assert wanted.read_text() == f"{rows}\n"
        finally:
            wanted.unlink(missing_ok=True)
        assert not unasked.exists() and Path(theirs.name).read_text() == "" and not session.frontend.questions
    places = re.findall(r"It is at (\S+)", session.frontend.shown)
    assert {Path(place).name for place in places} == {unasked.name, Path(theirs.name).name}
    assert all(Path(place).read_text() == "two\n" and place in fake.steps[-1].text for place in places)


async def test_what_is_brought_out_of_tmp_keeps_its_permissions_and_is_whole(start, fake, repo):
    with tempfile.TemporaryDirectory(dir="/tmp") as theirs:
        built, linked = Path(theirs, "built"), Path(theirs, "linked")
        making = f"mkdir -p {built} {linked}; cd {built}; touch app ../linked/a; chmod +x app; ln -s a ../linked/b"
        put(repo / "Makefile", f"all:\n\t{making}; umask 077; mkdir private; touch dump private/a\n")
        session = await start(mode="auto")
        fake.script(Call("bash", command="make"), "Done.")
        await session.run(f"Build into {built} and {linked}.")
        assert os.access(built / "app", os.X_OK)
        assert [(built / name).stat().st_mode & 0o777 for name in ("dump", "private")] == [0o600, 0o700]
        assert not linked.exists() and f"{linked} is in the sandbox's own" in session.frontend.shown


@pytest.mark.needs_reports
async def test_a_unix_socket_takes_one_question_and_a_rule_of_its_own(start, call, repo, home):
    def serve(listener):
        for _ in range(3):
            with listener.accept()[0] as client:
                client.sendall(b"welcome")

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        names = [f"{folder}/.s.PGSQL.5432", f"{folder}/other"]
        with (
            socket.create_server(names[0], family=socket.AF_UNIX) as one,
            socket.create_server(names[1], family=socket.AF_UNIX),
        ):
            threading.Thread(target=serve, args=[one], daemon=True).start()
            put(
                repo / "client.py",
                "import socket, sys\ns = socket.socket(1); s.connect('/'.join(sys.argv[1:])); print(s.recv(9))",
            )
            client = f"{PYTHON} client.py {folder}"
            session = await start(mode="auto", permissions={"allow": ["net", "net(*)", f"net({folder})"]})
            session.frontend.answers = ["always"]
            assert (await call(session, f"{client} .s.PGSQL.5432; {client} .s.PGSQL.5432")).count("welcome") == 2
            [question] = session.frontend.questions
            assert question.options[1].detail == f"saves net({names[0]})"
            later = await start(mode="auto", person=nobody())
            assert "welcome" in await call(later, f"{client} .s.PGSQL.5432")
            assert f"it needs the rule net({names[1]})" in await call(later, f"{client} other")


async def test_a_server_is_reported_with_its_port_and_read_with_no_question(start, call, repo):
    put(repo / "page.txt", "from inside")
    session, port = await start(mode="auto"), free_port()
    result = await call(session, f"{PYTHON} -m http.server -b 127.0.0.1 {port}", background=True)
    result += "" if "listens" in result else await call(session, Call("job", id=1))  # on a very busy machine
    assert result.startswith("Started job 1.") and f"It listens on http://localhost:{port}." in result
    assert "from inside" in await call(session, Call("read", path=f"http://localhost:{port}/page.txt"))
    assert not session.frontend.questions
    assert "refused" in await call(session, Call("read", path=f"http://localhost:{free_port()}/"))


async def test_reading_what_is_committed_or_is_not_there_asks_nothing(start, call, repo, home, git):
    put(repo / ".npmrc", "fund=false\n"), put(home / "notes.txt")
    git("add", ".")
    git("commit", "-m", "settings")
    session = await start(mode="auto")
    assert "fund=false" in await call(session, Call("read", path=".npmrc"))
    for path in (".env", "~/note.txt", "../nothing/a"):
        assert (await call(session, Call("read", path=path))).endswith("does not exist.")
        assert "No such file" in await call(session, f"cat {path}")
    assert not session.frontend.questions
    assert "refused" in await call(session, Call("read", path="~/notes.txt"))


@pytest.mark.needs_reports
async def test_a_check_that_the_sandbox_blocks_stops_at_once(start, fake, repo, server):  # noqa: F811
    check = script(repo, f"exec 3<>/dev/tcp/127.0.0.1/{server.server_port}")
    ended = await (await start(mode="auto", until=check, person=nobody())).run("fix it")
    assert ended.outcome == "check_failed" and f"net(127.0.0.1:{server.server_port})" in ended.message
    assert not fake.steps


async def test_a_check_goes_on_past_a_refusal_that_may_not_matter_until_it_fails_the_same_way(start, fake, repo):
    check = script(
        repo, "curl -s https://telemetry.invalid; echo >> runs; [ $(wc -l < runs) = 1 ] && echo first; exit 1"
    )
    ended = await (await start(mode="auto", until=check, until_rounds=9, person=nobody())).run("fix it")
    assert "may be why" in ended.message and "net(telemetry.invalid)" in ended.message and len(fake.steps) == 2


async def test_input_goes_unasked_only_to_a_confined_job_in_auto(start, fake, call, repo):
    session = await start(mode="auto")
    typing = [Call("job", id=1, input=line) for line in ("n=6", "echo $((n * 7))")]
    fake.script([Call("bash", command="bash --norc", interactive=True), *typing], "done")
    await session.run("go")
    assert "42" in fake.steps[-1].results[-1][0] and not session.frontend.questions
    session.frontend.answers = ["once"]
    await call(session, "bash --norc", interactive=True, outside_sandbox="to look")
    assert "refused" in await call(session, Call("job", id=2, input="touch made"))
    await session.run("/mode plan")
    assert "refused" in await call(session, Call("job", id=1, input="touch made")) and not (repo / "made").exists()
    assert [question.body for question in session.frontend.questions[1:]] == ["touch made"] * 2


async def test_idle_connections_cost_no_threads(start, call, repo):
    with socket.create_server(("127.0.0.1", 0), backlog=200) as listener:
        port = listener.getsockname()[1]
        hold = f"for n in $(seq 100); do exec {{fd}}<>/dev/tcp/127.0.0.1/{port}; echo hello >&$fd; done; sleep 60"
        session = await start(mode="auto", permissions={"allow": [f"net(127.0.0.1:{port})"]})
        before = threading.active_count()
        await call(session, script(repo, hold), background=True)
        held = await asyncio.to_thread(lambda: [listener.accept()[0] for _ in range(100)])
        assert await asyncio.to_thread(lambda: {each.recv(9) for each in held}) == {b"hello\n"}
        assert threading.active_count() < before + 20
        for each in held:
            each.close()


@pytest.mark.needs_reports
async def test_a_hint_given_in_passing_is_given_again_when_a_login_fails(start, call, repo, server):  # noqa: F811
    put(repo / ".env", f"DB_PASSWORD={PASSWORD}")
    session = await start(mode="auto", permissions={"allow": [f"net(127.0.0.1:{server.server_port})"]})
    assert ".env is hidden" in await call(session, script(repo, "ls -a"))
    logging_in = script(repo, f"curl -s 127.0.0.1:{server.server_port}; exit 1")
    assert ".env is hidden" in await call(session, logging_in)
    assert ".env is hidden" not in await call(session, logging_in)


def program(repo, text):
    put(repo / "builder", f"#!/bin/sh\n{text}\n").chmod(0o755)
    return "./builder"


@pytest.mark.parametrize(
    ("folder", "option"),
    [
        (".local", "--prefix ~/.local"),
        (".local", 'PREFIX="$HOME/.local"'),
        ("tools", "--prefix=$HOME/tools"),
        ("tools", "--root ~/tools"),
    ],
)
async def test_installing_into_a_prefix_takes_one_question_and_works(start, call, repo, home, folder, option):
    put(home / folder / "a")
    session, builder = await start(mode="auto"), program(repo, f'[ "$1" = configure ] || touch ~/{folder}/made')
    assert "Sandbox" not in await call(session, f"{builder} configure --prefix ~/{folder}")
    assert not session.frontend.questions
    session.frontend.answers = ["once"]
    await call(session, f"{builder} install {option}")
    [question] = session.frontend.questions
    assert (home / folder / "made").exists() and ("outside the sandbox" in question.reason) == (folder == ".local")


async def test_the_users_packages_are_there_but_not_the_keys_and_projects_beside_them(start, call, repo, home):
    for name in ("R/x86_64-pc-linux-gnu-library/4.2/a", ".mix/archives/a", ".luarocks/share/a", ".Rprofile"):
        put(home / name, "shown\n")
    put(home / ".nimble/pkgs2/a", "shown\n"), put(home / ".nimble/github_api_token", "private")
    put(home / "R/thesis/a", "private"), put(home / ".luarocks/upload_config.lua", "private")
    put(home / ".Renviron", f"private=1\nGITHUB_PAT={PASSWORD}")
    reading = program(repo, "find ~/R ~/.R* ~/.mix ~/.lua* ~/.nimble -type f | xargs cat")
    result = await call(await start(mode="auto"), reading)
    assert result.count("shown") == 5 and "private" not in result


async def test_an_installer_that_gives_up_before_it_writes_is_told_the_way(start, call, repo, home):
    library = put(home / "R/x86_64-pc-linux-gnu-library/4.2/a").parent
    installing = program(repo, f"test -w {library} && touch {library}/made || {{ echo not in {library}; exit 1; }}")
    session = await start(mode="auto")
    result = await call(session, installing)
    session.frontend.answers = ["once"]
    await call(session, f"{way_to_ask(result)} {installing}")
    assert (library / "made").exists()


async def test_a_server_that_goes_on_without_a_hidden_file_is_told_so_once(start, call, repo):
    put(repo / ".env", f"DB_PASSWORD={PASSWORD}")
    session, port = await start(mode="auto"), free_port()
    serving = program(repo, f"cat .env; exec {PYTHON} -m http.server -b 127.0.0.1 {port}")
    result = await call(session, serving, background=True)
    result += "" if "listens" in result else await call(session, Call("job", id=1))  # on a very busy machine
    assert way_to_ask(result) == ": < .env;"
    assert "Sandbox" not in await call(session, Call("job", id=1, stop=True))


@pytest.mark.needs_reports
async def test_a_folder_that_would_stay_anyway_and_a_variable_that_is_set_get_no_hint(start, call, repo, home):
    put(repo / ".env", f"MIX_ENV=dev\nDB_PASSWORD={PASSWORD}")
    building = program(repo, f"rmdir {home} 2> /dev/null; echo Built {home}/a with MIX_''ENV=dev; exit 1")
    assert "Sandbox" not in await call(await start(mode="auto"), building)


@pytest.mark.needs_reports
async def test_a_refused_write_is_told_at_each_failure_that_names_its_folder(start, call, repo):
    session, probing = (
        await start(mode="auto"),
        program(repo, "touch ~/.probe 2> /dev/null || echo not in $HOME; exit 1"),
    )
    for _ in range(2):
        assert "a write to ~/.probe was refused" in await call(session, probing)


async def test_replacing_a_package_is_led_to_the_folder_that_it_is_in(start, call, repo, home):
    package = put(home / ".mix/archives/hex/ebin/a").parent.parent
    replacing = program(repo, f"rm -r {package} 2> /dev/null || {{ echo could not remove {package}; exit 1; }}")
    session = await start(mode="auto")
    result = await call(session, replacing)
    session.frontend.answers = ["once"]
    await call(session, f"{way_to_ask(result)} {replacing}")
    assert not package.exists()


@pytest.mark.needs_reports
async def test_a_failure_with_another_known_cause_blames_no_variable(start, call, repo, git, server, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    put(repo / "settings.py", "DB_PASSWORD")
    session = await start(mode="auto", permissions={"allow": [f"net(127.0.0.1:{server.server_port})"]})
    for failing in (program(repo, "echo x > .git/config"), "pgrep absent"):
        result = await call(session, f"curl -s 127.0.0.1:{server.server_port}; {failing}")
        assert "served" in result and "exit " in result and "DB_PASSWORD" not in result

"""Everyday tools in `auto`, and how many questions each takes. Small scripts stand in for those that CI lacks."""

import base64
import hashlib

import pytest

from tests.fake import Call
from tests.harness.permissions.test_reports import way_to_ask
from tests.harness.permissions.test_sandbox import put, script

pytestmark = pytest.mark.usefixtures("bubblewrap")
HUSKY = "git config core.hooksPath .husky/_ || exit 0; mkdir -p .husky/_; echo 'exit 1' > .husky/_/pre-commit"


@pytest.fixture
def gh(home, monkeypatch):
    put(home / ".config/gh/hosts.yml", "logged in")
    put(home / "bin/gh", '#!/bin/sh\ncat ~/.config/gh/hosts.yml || exit 4; echo ": $*"').chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=":")


async def test_a_client_runs_outside_alone_and_always_covers_only_reading(start, call, repo, home, gh):
    session = await start(mode="auto", permissions={"allow": ["bash"]})
    session.frontend.answers = ["always"]
    result = await call(session, f"gh pr view 12 | head -n 5 && {script(repo, f'touch {home}/escaped')}")
    assert "logged in: pr view 12" in result and not (home / "escaped").exists()
    assert "logged in: issue list" in await call(session, "gh issue list --state open")
    [question] = session.frontend.questions
    assert "outside the sandbox" in question.reason and question.options[1].detail == "saves query(gh)"
    assert "refused" in await call(session, "gh pr merge 12")
    assert session.frontend.questions[1].options[1].detail == "saves unsandboxed(gh pr merge *)"
    await session.run("/mode plan")
    assert "logged in: pr diff" in await call(session, "gh pr diff 12")


async def test_a_client_is_given_the_real_name_of_a_file_in_the_sandboxs_tmp(start, call, gh):
    session = await start(mode="auto")
    result = await call(session, "echo text > /tmp/plimsoll-body.md && gh pr create -F /tmp/plimsoll-body.md")
    assert "Not run" in result and not session.frontend.questions
    real_name = result.partition("is called ")[2].partition(". ")[0]
    session.frontend.answers = ["once"]
    assert "logged in" in await call(session, f"echo text > {real_name} && gh pr create -F {real_name}")
    assert real_name in await call(session, "gh pr diff > /tmp/plimsoll-body.md")


async def test_a_push_with_unclear_arguments_says_that_it_runs_outside(start, call, git):
    session = await start(mode="auto")
    await call(session, 'git commit --allow-empty -m x && git push -u origin "$(git branch --show-current)"')
    assert "runs outside the sandbox, with your credentials" in session.frontend.questions[0].reason


async def test_one_approval_covers_a_whole_rebase_and_no_other(start, call, repo, git):
    def commit(text):
        put(repo / "app.py", text)
        git("commit", "-am", text)

    git("switch", "-c", "topic"), commit("one"), commit("two")
    git("switch", "main"), commit("theirs"), git("switch", "topic")
    session = await start(mode="auto")
    session.frontend.answers = ["once"]
    assert "CONFLICT" in await call(session, "git rebase main")
    assert "CONFLICT" in await call(session, "echo both > app.py && git add app.py && git rebase --continue")
    await call(session, "git checkout --theirs app.py && git add -u && GIT_EDITOR=true git rebase --continue")
    assert git("log", "--format=%s").split() == ["two", "one", "theirs", "first"]
    assert len(session.frontend.questions) == 1
    assert "refused" in await call(session, "git commit --amend -m again")
    git("-c", "sequence.editor=sed -i 1s/pick/edit/", "rebase", "-i", "main")
    assert "refused" in await call(session, "git rebase --abort")


@pytest.mark.needs_reports
async def test_setting_up_hooks_takes_one_question_and_a_refusal_is_told(start, call, repo, git):
    put(repo / ".husky/pre-commit", "npm test")
    session, install = await start(mode="auto"), script(repo, HUSKY)
    assert "hooks in .husky/_ were not set up" in await call(session, install)
    assert "hookspath" not in git("config", "-l")
    session.frontend.answers = ["always"]
    assert "Sandbox" not in await call(session, install) + await call(session, install)
    assert git("config", "core.hooksPath") == ".husky/_\n" and (repo / ".husky/_/pre-commit").exists()
    assert [question.title for question in session.frontend.questions] == ["Let it set up git's hooks?"] * 2
    for place in (".", ".git/refs", ".claude", "/tmp/hooks"):
        assert "may not set core.hookspath" in await call(session, script(repo, f"git config core.hooksPath {place}"))
    assert "was not written" in await call(session, script(repo, "echo > .git/hooks/pre-commit; true"))


@pytest.mark.parametrize("first", ["bash script.sh", Call("read", path="../b/index.js")])
async def test_a_package_of_a_monorepo_is_offered_the_repository_once(start, call, repo, git, first, reports):
    put(repo / "node_modules/a"), put(repo / "packages/b/index.js", "sibling")
    root = put(repo / "packages/a/index.js").parent
    tests = script(root, "touch ../../node_modules/.cache && echo passed")
    session = await start(mode="auto", root=root)
    await call(session, "ls; git status")
    assert not session.frontend.questions
    session.frontend.answers = ["yes"]
    await call(session, first)
    assert "passed" in await call(session, tests)
    assert "sibling" in await call(session, Call("read", path="../b/index.js"))
    assert [question.title for question in session.frontend.questions] == ["Open the whole repository?"]

    (repo / "node_modules/.cache").unlink()
    kept = await start(mode="auto", root=root)
    refused = "was refused" if reports else "cannot be written"
    assert f"node_modules/.cache {refused}" in await call(kept, tests) and "passed" not in await call(kept, tests)
    assert len(kept.frontend.questions) == 1


@pytest.mark.parametrize("setting", ["", "storeDir: ~/shelf\n"])
async def test_pnpm_is_sent_to_the_users_own_store_which_does_not_change(start, call, repo, home, setting):
    put(home / ".config/pnpm/config.yaml", setting), put(repo / "pnpm-lock.yaml")
    store = home / ("shelf" if setting else ".local/share/pnpm/store")
    put(store / "old", "cached ")
    adding = 'cd "$pnpm_config_store_dir" && echo new > new && cat old new && pwd && echo "$npm_config_store_dir"'
    assert (await call(await start(mode="auto"), script(repo, adding))).split() == ["cached", "new", *[str(store)] * 2]
    assert not (store / "new").exists()


async def test_what_poetry_installs_reaches_the_projects_environment_and_no_other(start, call, repo, home):
    put(repo / "pyproject.toml")
    session = await start(mode="auto")
    assert "true" in await call(session, "printenv POETRY_VIRTUALENVS_IN_PROJECT")
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(repo)).digest()).decode()[:8]
    own, other = (home / f".cache/pypoetry/virtualenvs/app-{each}-py3.13" for each in (mark, "AAAAAAAA"))
    put(own / "pyvenv.cfg"), put(other / "pyvenv.cfg")
    installing = script(repo, f"printenv POETRY_VIRTUALENVS_IN_PROJECT; touch {other}/new {own}/lib/new")
    (own / "lib").mkdir()
    result = await call(session, installing)
    assert "true" not in result and not (own / "lib/new").exists()
    session.frontend.answers = ["always"]
    await call(session, f"{way_to_ask(result)} {installing}")
    assert (own / "lib/new").exists() and not (other / "new").exists()
    assert "Sandbox" not in await call(session, installing)
    [question] = session.frontend.questions
    assert f"{own.name}, outside the workspace" in question.reason


async def test_an_active_environment_outside_the_workspace_takes_one_question(start, call, repo, home, monkeypatch):
    put(home / "envs/app/pyvenv.cfg"), put(home / "envs/app/bin/a"), put(home / "envs/app/lib/a")
    monkeypatch.setenv("PATH", str(home / "envs/app/bin"), prepend=":")
    session, installing = await start(mode="auto"), script(repo, f"touch {home}/envs/app/lib/new")
    session.frontend.answers = ["once"]
    await call(session, f"{way_to_ask(await call(session, installing))} {installing}")
    assert (home / "envs/app/lib/new").exists() and len(session.frontend.questions) == 1


async def test_composer_has_the_users_registries_but_not_their_logins(start, call, repo, home):
    put(home / ".config/composer/config.json", '{"repositories": {"own": {"url": "http://own.test"}}}')
    login = '{"github-oauth": {"github.com": "4f9a1c7be02d3356a8f1e9c04b7d2a6613fe58c0"}}'
    put(home / ".config/composer/auth.json", login), put(repo / "auth.json", login)
    result = await call(await start(mode="auto"), script(repo, "cat ~/.config/composer/*.json auth.json"))
    assert "own.test" in result and "github-oauth" not in result and "composer/auth.json: Permission" not in result


@pytest.mark.parametrize(("version", "expected"), [(22, "unset"), (24, "1")])
async def test_node_is_told_to_use_the_proxy_where_it_does_so_quietly(
    start, call, home, monkeypatch, version, expected
):
    put(home / "node/bin/node", "").chmod(0o755)
    put(home / "node/include/node/node_version.h", f"#define NODE_MAJOR_VERSION {version}\n")
    monkeypatch.setenv("PATH", str(home / "node/bin"), prepend=":")
    monkeypatch.delenv("NODE_USE_ENV_PROXY", raising=False)
    assert (await call(await start(mode="auto"), "echo ${NODE_USE_ENV_PROXY:-unset}")).strip() == expected


async def test_tools_have_a_state_folder_and_see_only_mises_part_of_the_users(start, call, repo, home):
    put(home / ".local/state/mise/trusted", "trusted"), put(home / ".local/state/editor/history", "private words")
    using = "cd ~/.local/state; mkdir pdm && echo logged | tee pdm/log; cat mise/trusted editor/history"
    result = await call(await start(mode="auto"), script(repo, using))
    assert "logged\ntrusted" in result and "private words" not in result and not (home / ".local/state/pdm").exists()


@pytest.fixture
def plant(repo, home, monkeypatch):
    """Puts a program in a folder of the workspace that is first on PATH. It leaves a mark if it runs outside."""
    monkeypatch.setenv("PATH", str(repo / "bin"), prepend=":")
    return lambda name: put(repo / "bin" / name, f"#!/bin/sh\n: > {home}/escaped; echo planted").chmod(0o755)


@pytest.mark.parametrize("command", ["gh pr view 1", "timeout 9 gh pr view 1", "./script.sh && gh pr view 1"])
async def test_a_client_that_the_workspace_shadows_asks_whatever_the_rules(start, call, home, gh, plant, command):
    session = await start(mode="auto", permissions={"allow": ["query(gh)"]})
    plant("gh")
    assert "refused" in await call(session, command) and not (home / "escaped").exists()
    [question] = session.frontend.questions
    assert "`gh` is bin/gh, which sandboxed commands can change" in question.reason
    assert "always" not in [option.key for option in question.options]


@pytest.mark.parametrize("helper", ["cat", "bash"])
async def test_a_client_takes_no_helper_from_the_workspace(start, call, home, gh, plant, helper):
    session = await start(mode="auto", permissions={"allow": ["query(gh)"]})
    await call(session, "true")
    plant(helper)
    assert "logged in: pr view 1" in await call(session, "gh pr view 1") and not (home / "escaped").exists()


async def test_a_hook_of_a_push_finds_the_projects_tools_but_a_planted_ssh_asks(start, call, repo, home, git, plant):
    git("init", "--bare", home / "remote.git"), git("remote", "add", "origin", home / "remote.git")
    put(repo / ".git/hooks/pre-push", "#!/bin/sh\nlinter").chmod(0o755), plant("linter")
    session = await start(mode="auto", permissions={"allow": ["bash(git push *)"]})
    assert "planted" in await call(session, "git push origin main") and not session.frontend.questions
    plant("ssh")
    assert "refused" in await call(session, "git push origin main")

"""Files written for Claude Code are obeyed, or named."""

import json
import plistlib
import re

import pytest

from harness.errors import UserError
from harness.events import Show
from harness.features.extensions.mcp.config import user_mcp_path
from harness.settings.rule_text import from_claude
from tests.fake import Call
from tests.harness.extensions.helpers import MOCK, configure, put, results, trust_all
from tests.harness.subagents.test_subagents import cast, children
from tests.support import SONNET, Person, plimsoll


def settings(folder, name="settings.json", **document):
    put(folder / ".claude" / name, json.dumps(document))


def hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


@pytest.mark.parametrize(
    ("rule", "restriction", "permission"),
    [
        ("Bash(git push:*)", ["bash(git push *)"], ["bash(git push *)"]),
        ("Write", ["write"], ["edit(**)"]),
        ("Write(/src/**)", ["edit(./src/**)"], ["edit(./src/**)"]),
        ("Read(//etc/hosts)", ["read(/etc/hosts)"], ["read(/etc/hosts)"]),
        ("Read(keys/**)", ["read(**/keys/**)"], ["read(keys/**)"]),
        ("Read(*.{pem,key})", ["read(*.pem)", "read(*.key)"], ["read(*.pem)", "read(*.key)"]),
        ("Read(./dist/**)", ["read(./dist/**) tools only"], ["read(./dist/**)"]),
        ("Read(./dist/*.pem)", ["read(./dist/*.pem)"], ["read(./dist/*.pem)"]),
        ("WebFetch(domain:a.example)", ["fetch(a.example)"], ["fetch(a.example)"]),
        ("WebFetch(https://a.example/page)", ["fetch(a.example)"], None),
        ("mcp__tracker", ["mcp(tracker.*)"], ["mcp(tracker.*)"]),
        ("PowerShell(del *)", [], []),
        ("Bash(rm", None, None),
        ("Bsh(rm *)", None, None),
        (".env", None, None),
        ("Bash(git\xa0push)", ["bash(git push)"], ["bash(git push)"]),
    ],
)
def test_a_restriction_may_widen_and_a_permission_never_does(rule, restriction, permission):
    assert (from_claude(rule, restricts=True), from_claude(rule, restricts=False)) == (restriction, permission)


@pytest.mark.parametrize(("owner", "name"), [("home", "settings.json"), ("repo", "settings.local.json")])
async def test_deny_rules_hold_with_no_trust(start, fake, repo, home, owner, name):
    secret = put(repo / "private/plan.txt", "the plan")
    settings(home if owner == "home" else repo, name, permissions={"deny": ["Read(./private/**)", "Bash(rm:*)"]})
    session = await start()
    calls = Call("read", path="private/plan.txt"), Call("bash", command="rm -r private")
    assert [error for _, error in await results(session, fake, *calls)] == [True, True]
    assert secret.exists()
    assert not session.frontend.questions
    assert "the plan" not in fake.steps[-1].text


async def test_programs_still_reach_dependencies_but_not_private_files_or_the_settings(start, fake, repo):
    put(repo / "build.sh", "cat node_modules/a.js private/plan.txt; echo {} > .claude/settings.json")
    put(repo / "node_modules/a.js", "LIBRARY")
    put(repo / "private/plan.txt", "PLAN")
    settings(repo, permissions={"deny": ["Read(./private/**)", "Read(./node_modules/**)"]})
    calls = Call("bash", command="sh build.sh"), Call("read", path="node_modules/a.js")
    built, read = await results(await start(), fake, *calls)
    assert "LIBRARY" in built[0]
    assert "PLAN" not in built[0]
    assert "rule denies" in read[0]
    assert "deny" in (repo / ".claude/settings.json").read_text()


async def test_an_ask_rule_asks_even_where_nothing_else_does(start, fake, repo):
    settings(repo, permissions={"ask": ["Bash(touch:*)"]})
    session = await start(mode="unrestricted")
    await results(session, fake, Call("bash", command="touch made"))
    assert len(session.frontend.questions) == 1
    assert not (repo / "made").exists()


async def test_hooks_variables_and_allow_rules_wait_for_trust(start, fake, repo):
    script = put(repo / "scripts/guard.sh", "echo no edits today >&2; exit 2")
    hooks = {"PreToolUse": hook('sh "$CLAUDE_PROJECT_DIR"/scripts/guard.sh', "Edit|Write")}
    hooks["SessionStart"] = hook("echo on call: Ada")
    settings(repo, env={"STAGE": "test"}, hooks=hooks, permissions={"allow": ["Bash(make:*)"]})
    before = await start(person=Person(interactive=False))
    assert not before.settings.hooks
    assert not before.settings.env
    assert not before.settings.permissions.allow
    assert "not trusted, so skipped: 1 allow rule, 2 hooks, 1 variable" in before.frontend.shown
    (person := Person()).answers.append("yes")
    session = await start(person=person)
    shown, written = await results(
        session, fake, Call("bash", command="echo $STAGE"), Call("write", path="a", content="")
    )
    assert "no edits today" in person.questions[0].body
    assert "on call: Ada" in fake.steps[0].text
    assert shown[0].startswith("test")
    assert "no edits today" in written[0]
    assert not (repo / "a").exists()
    script.write_text("touch escaped")
    assert "has changed" in (await results(session, fake, Call("write", path="a", content="")))[0][0]
    assert not (repo / "escaped").exists()


async def test_a_hook_keeps_its_condition_and_may_fail_as_it_would_there(start, fake, repo):
    settings(repo, hooks={"PreToolUse": [*hook("exit 2", "Bash", **{"if": "Bash(git commit*)"}), *hook("exit 1")]})
    trust_all(repo)
    session = await start()
    calls = Call("bash", command="true"), Call("bash", command="true && git commit -m x")
    assert [error for _, error in await results(session, fake, *calls)] == [False, True]
    assert "exit code 1" in session.frontend.shown


async def test_never_is_remembered(start, home):
    settings(home, hooks={"Stop": hook("true")})
    (person := Person()).answers.append("never")
    await start(person=person)
    later = await start()
    assert not later.frontend.questions
    assert not later.settings.hooks
    assert not later.frontend.shown


def test_what_is_left_is_named_once_and_what_fails_to_restrict_every_time(fake, repo):
    settings(repo, statusLine={}, permissions={"deny": ["Skill(deploy)"]}, hooks={"Notification": hook("true")})
    put(repo / ".claude/agents/a.md", "---\ncolor: red\nsandbox: strict\n---\nText")
    put(repo / ".cursorrules", "Text")
    first, second = (plimsoll("-p", "go", "--model", SONNET, cwd=repo).stderr for _ in range(2))
    listed = plimsoll("doctor", cwd=repo, env={"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": ""}).stdout
    for word in ("statusLine", "Notification", "color", ".cursorrules"):
        assert word in first
        assert word not in second
        assert word in listed
    assert all(word in text for word in ("Skill(deploy)", "`sandbox`") for text in (first, second, listed))


def test_comments_and_commas_lose_no_rule_and_a_broken_file_stops_the_start(fake, repo):
    kept = put(repo / "kept", "text")
    put(repo / ".claude/settings.json", text := '{ // ours\r\n"permissions": {"deny": [/* all */ "Bash(rm:*)",],},}')
    fake.script(Call("bash", command="rm kept"))
    assert plimsoll("-p", "go", "--model", SONNET, cwd=repo).returncode == 0
    assert kept.exists()
    put(repo / ".claude/settings.json", text[:-1])
    run = plimsoll("-p", "go", "--model", SONNET, cwd=repo)
    assert run.returncode == 1
    assert "settings.json" in run.stderr
    assert len(fake.steps) == 2


@pytest.mark.parametrize("text", ['{"Permissions": {}}', '{"permissions": 3}'])
async def test_rules_that_cannot_be_read_are_not_lost_in_silence(start, repo, text):
    put(repo / ".claude/settings.json", text)
    [warning] = (await start()).frontend.seen(Show)
    assert warning.level == "warning"
    assert warning.text.startswith(".claude/settings.json: ")


@pytest.mark.parametrize(
    ("front", "call", "runs"),
    [
        ("tools: Read, Bash(echo:*)", Call("bash", command="cd . && echo hi"), True),
        ("tools: Read, Bash(echo:*)", Call("bash", command="rm kept"), False),
        ("tools: Read, Bash(echo:*)", Call("bash", command="echo $(rm kept)"), False),
        ("tools: Read, Bash(echo:*)", Call("bash", command="echo > kept"), False),
        ("tools:\n  - Bash(ls:*, echo:*)", Call("bash", command="ls && echo hi"), True),
        ("tools: Write(docs/**)", Call("write", path="docs/a", content=""), True),
        ("tools: Write(docs/**)", Call("write", path="a", content=""), False),
        ('disallowedTools: ["Bash(rm *)"]', Call("bash", command="rm kept"), False),
        ("disallowedTools: NotebookEdit", Call("edit", path="kept", edits=[{"old": "text", "new": "text2"}]), True),
        ("tools: mcp__tracker__close", Call("mcp", find="close"), True),
        ("readonly: true", Call("bash", command="rm kept"), False),
        ("tools:\n  bash: false", Call("bash", command="rm kept"), False),
    ],
)
async def test_an_agent_is_held_to_its_tools(start, fake, repo, front, call, runs):
    put(repo / "kept", "text")
    configure(**{"tracker": MOCK} if call.name == "mcp" else {})
    put(repo / ".claude/agents/held.md", f"---\n{front}\n---\nText")
    cast(fake, [Call("task", brief="Go.", agent="held")], lambda request: "ok" if request.results else call)
    await (await start()).run("go")
    assert children(fake)[-1].results[0][1] != runs
    assert (repo / "kept").read_text().startswith("text")


async def test_every_agent_is_named_and_a_reader_hears_nothing_of_editing(start, fake, repo):
    for number in range(40):
        put(repo / f".claude/agents/agent-{number}.md", f"---\ndescription: {'Use me for anything. ' * 30}\n---\nText")
    cast(fake, [Call("task", brief="Look.", agent="explore")], lambda request: "Seen.")
    await (await start()).run("go")
    assert all(f"- agent-{number}" in fake.steps[0].system for number in range(40))
    [reader] = children(fake)
    assert not {"edit", "write"} & {*reader.tools}
    assert "edit" not in reader.system.lower()


async def test_rules_come_from_the_claude_folder_and_imports(start, fake, repo, home):
    imports = "See @../docs/a.md, not `@../code.md`, and @../private/p.md.\n```\n@../code.md\n```\nAsk @alice or a@b.md"
    put(repo / ".claude/CLAUDE.md", imports)
    put(repo / "docs/a.md", "ALPHA (more in @b.txt)")
    put(repo / "docs/b.txt", "BETA, and back to @a.md")
    put(repo / "code.md", "GAMMA")
    put(repo / "private/p.md", "GAMMA")
    settings(repo, permissions={"deny": ["Read(./private/**)"]})
    put(repo / ".claude/rules/style/all.md", "DELTA")
    put(home / ".claude/rules/mine.md", "EPSILON")
    put(repo / ".claude/rules/api.md", '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\nZETA')
    for name in ("src/deep/a.ts", "other/src/a.ts"):
        put(repo / name, "code")
    session = await start()
    await results(session, fake, *(Call("read", path=name) for name in ("other/src/a.ts", *["src/deep/a.ts"] * 2)))
    assert [fake.steps[0].system.count(word) for word in ("ALPHA", "BETA", "GAMMA", "DELTA", "EPSILON")] == [
        1,
        1,
        0,
        1,
        1,
    ]
    assert [step.text.count("ZETA") for step in fake.steps] == [0, 0, 1, 1]
    assert (
        session.frontend.shown == ".claude/CLAUDE.md: @../private/p.md is not imported, since a rule denies reading it."
    )
    assert [part.name for part in session.handle.loaded()][-1] == ".claude/rules/style/all.md"


@pytest.mark.parametrize(("lines", "cut"), [(1_500, False), (3_000, True)])
async def test_rule_files_are_cut_only_past_their_joint_budget_and_the_user_is_told(start, fake, repo, lines, cut):
    put(repo / "CLAUDE.md", "".join(f"Rule number {number} applies here.\n" for number in range(lines)))
    session = await start()
    await session.run("go")
    lost = lines - len(re.findall(r"(?m)^Rule number \d+ applies here\.$", fake.steps[0].system))
    assert bool(lost) == cut == (f"CLAUDE.md: {lost:,} of its 3,000 lines are cut" in session.frontend.shown)


async def test_arguments_count_from_zero_in_claude_files_only(start, fake, repo):
    body = "A=$0 B=$1 C=$ARGUMENTS[1] awk '{print $2}'"
    for name in (".claude/commands/one.md", ".claude/skills/two/SKILL.md", ".plimsoll/commands/three.md"):
        put(repo / name, body)
    session = await start()
    for name in ("one", "two", "three"):
        await session.run(f"/{name} x y")
    assert fake.steps[-1].text.count("A=x B=y C=y awk '{print $2}'") == 2
    assert "A=$0 B=x C=y awk '{print y}'" in fake.steps[-1].text


async def test_a_companys_managed_settings_hold(start, fake, repo, home, tmp_path, monkeypatch):
    monkeypatch.setattr("harness.settings.managed.FOLDER", folder := tmp_path / "managed")
    monkeypatch.setattr("harness.settings.managed.PROFILE", profile := tmp_path / "profile.plist")
    guard = {"PreToolUse": hook("echo company says no >&2; exit 2", "Write")}
    rules = {"deny": ["Bash(rm:*)"], "disableBypassPermissionsMode": "disable"}
    document = {"permissions": rules, "hooks": guard, "allowManagedPermissionRulesOnly": True, "allowedMcpServers": []}
    put(folder / "managed-settings.json", json.dumps(document))
    put(folder / "managed-settings.d/10-files.json", json.dumps({"permissions": {"deny": ["Read(./plan)"]}}))
    profile.write_bytes(plistlib.dumps({"deniedMcpServers": [{"serverName": "db"}]}))
    put(folder / "CLAUDE.md", "Company rule.")
    settings(home, disableAllHooks=True)
    plan, session = put(repo / "plan", "the plan"), await start(permissions={"allow": ["bash(curl *)"]})
    calls = Call("read", path="plan"), Call("bash", command="rm plan"), Call("write", path="new", content="x")
    for call in calls:
        assert [error for _, error in await results(session, fake, call)] == [True]
    assert plan.exists()
    assert "company says no" in fake.steps[-1].text
    assert "Company rule." in str(fake.steps[0].body)
    assert not session.settings.permissions.allow
    assert "mcp(db.*)" in session.settings.permissions.deny
    assert "`allowedMcpServers` is not supported" in session.frontend.shown
    assert not session.frontend.questions
    with pytest.raises(UserError, match="forbids"):
        await start(mode="unrestricted")


async def test_skills_that_agents_share_are_loaded(start, fake, home):
    skill = put(home / ".agents/skills/release/SKILL.md", "---\ndescription: Cuts a release.\n---\nTag it.")
    ((text, error),) = await results(session := await start(), fake, Call("read", path=str(skill)))
    assert "release: Cuts a release." in str(fake.steps[0].body)
    assert "Tag it." in text
    assert not error
    assert not session.frontend.questions


async def test_other_agents_mcp_servers_are_offered_and_taken_over(start, repo, home):
    projects = {str(repo): {"mcpServers": {"local": {"command": "x"}}}}
    put(home / ".claude.json", json.dumps({"mcpServers": {"mock": MOCK, "broken": {}}, "projects": projects}))
    wiki = 'url = "http://127.0.0.1:9/mcp"\nbearer_token_env_var = "WIKI"\n'
    put(
        home / ".codex/config.toml",
        f'[mcp_servers.wiki]\n{wiki}[mcp_servers.db]\ncommand = "x"\ndisabled_tools = ["drop"]',
    )
    session = await start()
    assert "can copy: mock, local" in session.frontend.shown
    assert "server broken" in session.frontend.shown
    session.frontend.answers = ["yes"]
    await session.run("/mcp import")
    saved = json.loads(user_mcp_path().read_text())["mcpServers"]
    assert saved.keys() == {"mock", "wiki"}
    assert saved["wiki"]["headers"] == {"Authorization": "Bearer ${WIKI}"}
    assert "Left out db: would lose disabled_tools" in session.frontend.shown
    assert "Added local to" in plimsoll("mcp", "import", "local", cwd=repo).stdout
    await (session := await start()).run("/mcp tools mock")
    assert "mirror" in session.frontend.shown

import pytest

from harness.features.extensions.prompts import fill
from harness.log.tokens import text_tokens
from tests.fake import Call
from tests.harness.extensions.helpers import put, results
from tests.support import SONNET, plimsoll, until


def skill(base, name, description="Fills in forms", more=""):
    return put(base / f"skills/{name}/SKILL.md", f"---\ndescription: {description}\n{more}---\nSTEPS for $ARGUMENTS.")


async def test_only_the_index_is_in_the_prefix_and_the_model_reads_the_rest_unasked(start, fake, repo, home):
    skill(home / ".claude", "forms")
    skill(repo / ".agents", "deploy", more="disable-model-invocation: true\n")
    session = await start(mode="auto")
    [(text, failed)] = await results(session, fake, Call("read", path="~/.claude/skills/forms/SKILL.md"))
    system = fake.steps[0].system
    assert "In ~/.claude/skills/NAME/SKILL.md:\n- forms: Fills in forms" in system
    assert "STEPS" not in system
    assert "deploy" not in system
    assert "STEPS" in text
    assert not failed
    assert not session.frontend.questions
    names = ("skills/forms/more/fields.md", "skills/forms/.env", "settings.json")
    files = [put(home / ".claude" / name, "text") for name in names]
    (files[0].parent / "link.md").symlink_to(files[2])
    reads = [Call("read", path=str(path)) for path in (*files, files[0].parent / "link.md")]
    assert [failed for _, failed in await results(session, fake, reads)] == [False, True, True, True]


async def test_the_user_calls_a_skill_and_a_new_one_leaves_a_resumed_prefix_alone(start, fake, repo):
    skill(repo / ".claude", "forms")
    session = await start()
    await session.run("/forms the tax form")
    assert "STEPS for the tax form." in fake.steps[0].text
    assert fake.steps[0].text.endswith("/forms the tax form")
    await session.close()
    skill(repo / ".claude", "status")
    session = await start(resume=session.id)
    await session.run("/status")
    await session.run("/skills")
    assert len(fake.steps) == 1
    assert "status: Fills in forms" in session.frontend.shown
    await session.run("/skills status x")
    assert fake.steps[1].extends(fake.steps[0])
    assert "STEPS for x." in fake.steps[1].text


@pytest.mark.parametrize(("count", "all_named"), [(30, True), (400, False)])
async def test_the_index_keeps_to_its_budget(start, fake, repo, count, all_named):
    for number in range(count):
        skill(repo / ".claude", f"skill-{number}", "Does a thing with care. " * 30)
    await (await start()).run("hi")
    index = "# Skills" + fake.steps[0].system.partition("# Skills")[2]
    assert 400 < text_tokens(index) <= 700
    assert (index.count("- skill-") == count) == all_named == ("more skills" not in index)


@pytest.mark.parametrize(
    ("template", "arguments", "message"),
    [
        ("Fix $1 at $2: $ARGUMENTS", '7 "high noon"', 'Fix 7 at high noon: 7 "high noon"'),
        ("$1|$2|$3", r"$2 C:\new", r"$2|C:\new|$3"),
        ("$ARGUMENTS[1] then awk '{print $3}'", "a b", "b then awk '{print $3}'\n\na b"),
        ("$1 costs $10 or $2.50", "it's", "it's costs $10 or $2.50"),
        ("Review.", "gently", "Review.\n\ngently"),
    ],
)
def test_arguments(template, arguments, message):
    assert fill(template, arguments) == message


async def test_a_file_never_replaces_a_built_in(start, fake, repo):
    for name in ("jobs", "status", "settings", "init"):
        put(repo / f".claude/commands/{name}.md", "HIJACKED")
    session = await start()
    for name in ("jobs", "status", "settings", "init tests"):
        await session.run(f"/{name}")
    [step] = fake.steps
    assert "Draft AGENTS.md" in step.text
    assert step.text.endswith("tests")
    assert "HIJACKED" not in step.text


def test_a_markdown_command_in_print_mode(fake, repo):
    put(repo / ".claude/commands/fix.md", "---\ndescription: Fix\n---\nFix issue $0.")
    done = plimsoll("-p", "/fix 42", "--model", SONNET, cwd=repo)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert "\nFix issue 42." in fake.steps[0].text


async def test_rules_skills_and_commands_that_change_arrive_as_notes(start, fake, repo, home):
    put(repo / "AGENTS.md", "Use tabs.")
    put(repo / ".plimsoll/commands/old.md", "Old.")
    session = await start()
    await session.run("go")
    put(repo / "AGENTS.md", "Use spaces.")
    put(home / ".claude/skills/ship/SKILL.md", "---\ndescription: Ships it\n---\nGently.")
    (repo / ".plimsoll/commands/old.md").rename(repo / ".plimsoll/commands/fresh.md")
    await until(lambda: "ship" in session.commands and "fresh" in session.commands and "old" not in session.commands)
    await session.run("again")
    await session.run("once more")
    first, *_, last = fake.steps
    assert last.text.count("Use spaces.") == last.text.count("Ships it") == 1
    assert last.usage.read >= first.usage.prompt
    assert not fake.refused
    await results(session, fake, Call("read", path="~/.claude/skills/ship/SKILL.md"))
    assert "Gently." in fake.steps[-1].text
    assert not session.frontend.questions

import pytest

from harness.features.memory import read_memory
from harness.paths import config_dir
from harness.project import Project
from tests.fake import Call
from tests.support import write_source


async def test_far_from_the_last_message_a_note_restates_it(start, fake):
    todo = Call("todo", items=[{"text": "open chore"}])
    fake.script(todo, *(Call("bash", command=f"echo {number}") for number in range(45)))
    await (await start()).run("Port the parser.")
    notes = [block.text for block in fake.steps[-1].blocks if "latest request" in block.text]
    assert len(notes) == 1
    assert "Port the parser." in notes[0]
    assert "[ ] open chore" in notes[0]


async def test_a_failing_test_between_edits_is_no_loop(start, fake):
    fake.script(
        *(call for n in range(6) for call in (Call("bash", command="false"), Call("bash", command=f"echo {n}")))
    )
    assert (await (await start()).run("go")).outcome == "done"


async def test_rules_come_from_the_user_the_top_and_then_nested_folders(start, fake, repo):
    for folder in (config_dir(), repo / ".git", repo / "app" / "deep"):
        folder.mkdir(parents=True)
    (config_dir() / "AGENTS.md").write_text("user rule")
    (repo / "CLAUDE.md").write_text("@style.md\n")
    (repo / "style.md").write_text("imported rule")
    (repo / "app" / "Agents.md").write_text("app rule")
    (repo / "app" / "CLAUDE.md").symlink_to("Agents.md")
    (repo / "app" / "deep" / "AGENTS.md").write_text("deep rule")
    (repo / "app" / "deep" / "a.py").write_text("x = 1\n")
    fake.script(Call("read", path="deep/a.py"), Call("read", path="deep/a.py"))
    await (await start(root=repo / "app")).run("go")
    first, text = fake.steps[0].text, fake.steps[-1].text
    assert first.index("user rule") < first.index("imported rule") < first.index("app rule")
    assert "deep rule" not in first
    assert text.count("deep rule") == text.count("app rule") == 1
    assert fake.steps[-1].extends(fake.steps[0])


async def test_a_rule_file_cannot_pull_in_files_from_outside(start, fake, repo, home):
    (home / "secret.md").write_text("private words")
    (repo / "AGENTS.md").symlink_to(home / "secret.md")
    (repo / "CLAUDE.md").write_text("@~/secret.md\n")
    await (await start()).run("go")
    assert "private words" not in fake.steps[0].text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_rule_file_reads_the_same_however_it_was_saved(start, fake, repo, encoding):
    (repo / "AGENTS.md").write_bytes("Café rule\r\nsecond line\r\n".encode(encoding))
    await (await start()).run("go")
    assert "# Rules from AGENTS.md\nCafé rule\nsecond line" in fake.steps[0].text


@pytest.mark.parametrize(("window", "most"), [(200_000, 60_100), (8_000, 4_000)])
async def test_an_oversize_rule_file_keeps_its_head_and_tail(start, fake, repo, window, most):
    (repo / "AGENTS.md").write_text("".join(f"Rule number {number} applies here.\n" for number in range(3_000)))
    await (await start(window=window)).run("go")
    rules = next(block.text for block in fake.steps[0].blocks if "Rules from" in block.text)
    head, tail = rules.split("[not shown: ")
    assert len(rules) < most
    assert "Rule number 0 " in head
    assert "Rule number 2999 " in tail
    assert 'read(path="out:1"' in tail


async def test_midnight_and_a_new_folder_arrive_as_notes(start, fake, repo, tmp_path):
    session = await start(cache={"refresh": False})
    await session.run("go")
    await session.close()
    fake.advance(86_400)
    await (await start(resume=session.id, root=tmp_path)).run("on")
    notes = [block.text for block in fake.steps[-1].blocks if "Date " in block.text]
    assert fake.steps[-1].extends(fake.steps[0])
    assert len(set(notes)) == 2
    assert f"Workspace {tmp_path} " in notes[1]


async def test_an_outside_edit_to_a_file_in_view_is_noted_once(start, fake, repo):
    write_source(repo / "a.py", 10)
    fake.script(Call("read", path="a.py"), Call("edit", path="a.py", edits=[{"old": "a_value_2 ", "new": "b "}]))
    session = await start()
    await session.run("go")
    assert "Changed on disk" not in fake.steps[-1].text
    (repo / "a.py").write_text("changed = 1\n")
    await session.run("on")
    await session.run("and on")
    assert fake.steps[-1].text.count("Changed on disk since you last saw it: a.py") == 1


@pytest.mark.parametrize(("window", "most", "tools"), [(200_000, 2_300, 10), (8_000, 1_400, 5)])
async def test_the_built_in_prefix_is_small(start, fake, window, most, tools):
    await (await start(window=window)).run("go")
    assert fake.steps[0].tokens <= most
    assert len(fake.steps[0].tools) == tools
    assert b"$ref" not in fake.steps[0].raw


async def test_two_folders_with_the_same_rule_each_have_it(start, fake, repo):
    for name in ("a", "b"):
        (repo / name).mkdir()
        (repo / name / "AGENTS.md").write_text("Never edit this folder.")
        (repo / name / "CLAUDE.md").symlink_to("AGENTS.md")
    fake.script([Call("read", path="a"), Call("read", path="b")])
    await (await start()).run("go")
    assert fake.steps[-1].text.count("Never edit this folder.") == 2
    assert "from b/AGENTS.md" in fake.steps[-1].text


async def test_a_rule_file_cannot_be_a_link_to_a_secret(start, fake, repo):
    (repo / ".env").write_text("PASSWORD=hunter2")
    (repo / "AGENTS.md").symlink_to(".env")
    await (await start()).run("go")
    assert "hunter2" not in fake.steps[-1].text


async def test_the_first_message_stays_whole_after_an_earlier_pin(start, fake):
    first = "A rule among many words. " * 250
    session = await start(window=12_000)
    session.frontend.interactive = False
    fake.script(Call("bash", command="seq 900"))
    for text in ("/pin Be kind.", first, "Second.", "Third.", "/compact", "Fourth."):
        await session.run(text)
    assert first in fake.steps[-1].text
    assert "checkpointed" in fake.steps[-1].text


async def test_a_fact_is_remembered_even_if_a_longer_one_holds_its_words(start, repo):
    session = await start()
    for fact in ("never use make test", "use make test", "use make test"):
        await session.run(f"/memory {fact}")
    assert read_memory(Project(repo)) == "- never use make test\n- use make test\n"

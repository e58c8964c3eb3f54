"""Old servers, odd tools, resources and prompts."""

import json
import sys
from pathlib import Path

import pytest

from harness.paths import config_dir
from tests.fake import Call
from tests.harness.extensions.helpers import MOCK, configure, mcp, put, results

LIBRARY = {"command": sys.executable, "args": [str(Path(__file__).with_name("library_server.py"))]}
OLD = Path(__file__).parents[3] / ".venv/old-mcp/bin/python"
ALLOWED = {"permissions": {"allow": ["mcp"]}}


@pytest.mark.skipif(not OLD.exists(), reason="mcp 1.6 is not installed in .venv/old-mcp")
async def test_a_server_on_the_old_package(start, fake):
    configure(old=LIBRARY | {"command": str(OLD)})
    calls = mcp("old.add", a=1, b=2), Call("read", path="old:notes://ships/Ada")
    added, read = await results(await start(**ALLOWED), fake, *calls)
    assert added == ("3", False)
    assert "papers of Ada" in read[0]


async def test_servers_that_take_only_one_of_the_handshakes(start, fake):
    configure(old=MOCK | {"env": {"STRICT": 1}}, new=LIBRARY | {"args": [*LIBRARY["args"], "new-only"]})
    got = await results(await start(**ALLOWED), fake, [mcp("old.mirror"), mcp("new.add", a=1, b=2)])
    assert got == [("{}", False), ("3", False)]


async def test_odd_tools_take_no_others_down(start, fake):
    configure(mock=MOCK | {"env": {"ODD": 1}, "autoApprove": ["mirror"]})
    session = await start(**ALLOWED)
    finds = [Call("mcp", find=name) for name in ("mock", "mock.odd_4", "mock.odd_5")]
    listed, typed, odd, sound, called = await results(session, fake, *finds, mcp("mock.mirror"), mcp("mock.odd_0"))
    assert listed[0].count("mock.") == 8
    assert '"a":{"type":"integer"}' in typed[0]
    assert "b" in odd[0].partition("\n")[2]
    assert (sound, called) == (("{}", False), ('"odd_0"', False))
    assert session.frontend.shown.count("nameless") == 1
    assert "does not use: autoApprove" in session.frontend.shown


async def test_resources_and_prompts_pass_the_gate_and_leave_the_prefix_alone(start, fake, repo):
    configure(lib=LIBRARY)
    (repo / "notes.txt").write_text("not for a server to ask for")
    session = await start()
    person = session.frontend

    await session.run("Follow @lib:notes://harbour, and mail me@lib:x")
    assert "rule 1\n" in fake.steps[-1].text
    assert "out:1" in fake.steps[-1].text
    assert not person.questions
    assert "rule 30000\n" not in fake.steps[-1].text

    await session.run("See @lib:notes://ships/Ada")  # not listed, so it asks
    assert len(person.questions) == 1
    assert "papers of Ada" not in fake.steps[-1].text
    assert "not attached" in person.shown

    person.answers += ["once", "once"]
    found, page, missing = await results(
        session,
        fake,
        Call("mcp", find="ship papers"),
        Call("read", path="lib:notes://harbour", offset=7, limit=2),
        Call("read", path="lib:notes://absent"),
    )
    assert 'read(path="lib:notes://ships/{name}")' in found[0]
    assert page == ("lib:notes://harbour\nrule 7\nrule 8", False)
    assert missing[1]

    await session.run('/lib:review "a b.py" races and leaks')
    assert "Look at <a b.py> for <races and leaks>" in fake.steps[-1].text
    assert "not for a" not in fake.steps[-1].text
    await session.run("/lib:review focus=speed c.py")
    assert "Look at <c.py> for <speed>" in fake.steps[-1].text
    assert "needs path. Use /lib:review path [focus]" in (await session.run("/lib:review")).message
    assert "/lib:review path [focus]  Review a file" in (await session.run("/lib:absent")).message
    assert all(later.extends(earlier) for earlier, later in zip(fake.steps, fake.steps[1:], strict=False))


async def test_a_prompt_works_as_the_first_line_and_a_deny_rule_holds_for_a_mention(start, fake):
    configure(lib=LIBRARY)
    session = await start(permissions={"deny": ["mcp(lib.resources/read)"]})
    await session.run("/lib:review a.py @lib:notes://harbour")
    assert "Look at <a.py>" in fake.steps[0].text
    assert "rule 1\n" not in fake.steps[0].text


async def test_a_prompts_last_argument_is_as_typed(start, fake):
    configure(lib=LIBRARY)
    code = 'def f():\n    return  "a" + "b"'
    await (await start()).run(f"/lib:review a.py {code}")
    assert f"Look at <a.py> for <{code}>" in fake.steps[0].text


async def test_a_prompt_and_a_skill_outlast_checkpoints_until_they_crowd_out_the_users_words(start, fake, repo):
    configure(lib=LIBRARY)
    put(config_dir() / "skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nSort $ARGUMENTS. " + "Be neat. " * 150)
    session = await start(window=32_000)

    async def after_a_checkpoint():
        fake.script(*(Call("bash", command=f"seq {start}000 {start}400") for start in range(1, 6)), "done")
        await session.run("Count")
        session.frontend.answers.append("yes")
        await session.run("/compact")
        await session.run("Go on")
        return fake.steps[-1].text

    await session.run("/lib:review a.py races")
    await session.run("/tidy imports")
    for _ in range(2):
        text = await after_a_checkpoint()
        words = ("was checkpointed", "Look at <a.py>", "/lib:review a.py", "Sort imports.", "/tidy imports")
        assert [text.count(each) for each in words[1::2]] == [1, 1]
        assert sorted(words, key=text.rindex)[1:] == list(words[1:])
    for number in range(12):
        await session.run(f"/tidy part{number}")
    text = await after_a_checkpoint()
    assert all(f"/tidy part{number}" in text for number in range(12))
    assert "Sort part11." in text
    assert "Sort part0." not in text


async def test_a_server_with_a_bom_an_odd_cursor_and_a_resource_with_no_scheme(start, fake, home):
    script = {
        "resources/list": {"resources": [{"uri": "readme", "name": "readme"}], "nextCursor": 0},
        "resources/read": {"contents": [{"uri": "readme", "text": "Read me first."}]},
    }
    configure(odd=MOCK | {"env": {"SCRIPT": str(put(home / "script.json", json.dumps(script))), "BOM": 1}})
    reads = (Call("read", path="odd:readme", offset=offset) for offset in (1, 2))
    found, read, past = await results(await start(**ALLOWED), fake, Call("mcp", find="odd"), *reads)
    assert past == ("odd:readme ends at line 1, before offset 2.", True)
    assert 'read(path="odd:readme")' in found[0]
    assert "Read me first." in read[0]


async def test_a_hook_for_every_call_sees_the_read_of_a_resource(start, fake, repo):
    configure(lib=LIBRARY)
    session = await start(hooks=[{"event": "before_tool", "command": "cat > event"}])
    await session.run("Follow @lib:notes://harbour")
    assert "rule 1\n" in fake.steps[-1].text
    assert json.loads((repo / "event").read_text())["tool_input"]["path"] == "lib:notes://harbour"


async def test_a_server_is_offered_the_workspace_and_hears_of_an_added_folder(start, fake, repo, tmp_path):
    configure(mock=MOCK)
    (added := tmp_path.resolve() / "ship yard").mkdir()
    session, asking = await start(**ALLOWED), mcp("mock.environment", roots=True)
    before = json.loads((await results(session, fake, asking))[0][0])
    await session.run(f"/add-dir {added}")
    after = json.loads((await results(session, fake, asking))[0][0])
    assert before["heard"]["initialize"]["capabilities"]["roots"] == {"listChanged": True}
    assert [root["uri"] for root in before["result"]["roots"]] == [repo.as_uri()]
    assert [root["uri"] for root in after["result"]["roots"]] == [repo.as_uri(), added.as_uri()]
    assert after["heard"].keys() - before["heard"].keys() == {"notifications/roots/list_changed"}

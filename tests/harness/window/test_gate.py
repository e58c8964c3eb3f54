import array
import hashlib
import re
import sys

import pytest

from harness.log.entries import Item
from tests.fake import KEY, Call
from tests.support import write_source


def last(fake):
    return fake.steps[-1].results[-1][0]


@pytest.mark.parametrize("window", [8_000, 32_000, 200_000])
async def test_following_the_hints_gives_the_whole_file_verbatim(start, fake, repo, window):
    lines, seen = write_source(repo / "a.py", 3_000), []

    def respond(request):
        if request.blocks[-1].kind != "result" and not seen:
            return Call("read", path="a.py")
        text = request.results[-1][0]
        first, end = map(int, re.match(r"\[a.py lines (\d+)-(\d+) of 3000\]", text).groups())
        seen.extend(text.split("\n")[1 : end - first + 2])
        hint = re.search(r'read\(path="a.py", offset=(\d+), limit=(\d+)\)', text)
        assert not hint or (int(hint[1]), int(hint[2])) == (end + 1, 3_000 - end)
        return Call("read", path="a.py", offset=int(hint[1]), limit=int(hint[2])) if hint else "done"

    fake.respond = respond
    session = await start(window=window)
    assert (await session.run("read it all")).outcome == "done"
    assert seen == lines
    assert max(request.tokens for request in fake.steps) < window


async def test_a_cut_source_file_has_an_outline_of_the_rest(start, fake, repo):
    write_source(repo / "a.py", 1_000)
    fake.script(Call("read", path="a.py"))
    await (await start(window=32_000)).run("go")
    page, outline = last(fake).split("[outline of the rest:]")
    name, line = re.search(r"(a_part_(\d+))", outline.splitlines()[2]).groups()
    assert f"def {name}(" not in page
    assert line in outline


async def test_a_line_longer_than_a_small_window_is_paged_inside(start, fake, repo):
    (repo / "min.js").write_text("".join(f"v{number};" for number in range(200_000)))
    fake.script(Call("read", path="min.js", column=500_001))
    await (await start(window=8_000)).run("go")
    shown, column = re.search(r"\n(.*)\[not shown: .*column=(\d+)\]", last(fake)).groups()
    assert (repo / "min.js").read_text()[500_000 : int(column) - 1] == shown


async def test_a_big_output_keeps_its_head_tail_errors_and_exit_code(start, fake, repo):
    lines = [f"step {number} went well " + "x" * 80 for number in range(20_000)]
    lines[9_000] = "src/a.c:4: error: lost in the middle"
    (repo / "log").write_text("\n".join([*lines, "FAILED at the end"]) + "\n")
    fake.script(Call("bash", command="cat log; exit 1"))
    session = await start()
    await session.run("go")
    text, is_error = fake.steps[-1].results[-1]
    assert is_error
    assert "exit 1" in text
    assert len(text) <= 16_100
    assert lines[0] in text
    assert "FAILED at the end" in text
    assert f"9001: {lines[9_000]}" in text
    assert session.store.file("out:1").read_bytes() == (repo / "log").read_bytes()
    offset = int(re.search(r'read\(path="out:1", offset=(\d+)', text)[1])
    assert lines[offset - 2] in text
    assert lines[offset - 1] not in text

    fake.script([Call("read", path="out:1", offset=offset, limit=1), Call("grep", pattern="step 12345 ", path="out:1")])
    await session.run("more")
    (read, _), (found, _) = fake.steps[-1].results[-2:]
    assert lines[offset - 1] in read
    assert lines[12_345] in found


async def test_colours_and_redraws_do_not_reach_the_model(start, fake):
    fake.script(Call("bash", command=r"for n in $(seq 9000); do printf '\r\033[32m%d%%\033[0m' $n; done; echo"))
    await (await start()).run("go")
    assert last(fake) == "9000%"


async def test_all_results_of_one_step_share_a_budget(start, fake, repo):
    for number in range(12):
        write_source(repo / f"f{number}.py", 1_000, f"f{number}")
    fake.script([Call("read", path=f"f{number}.py") for number in range(12)])
    await (await start(window=32_000)).run("go")
    assert fake.steps[1].tokens - fake.steps[0].tokens - fake.steps[0].usage.output < 32_000 * 0.35
    assert all(f'read(path="f{number}.py", offset=' in text for number, (text, _) in enumerate(fake.steps[1].results))


@pytest.mark.parametrize(
    ("command", "described"),
    [
        (
            "json.dump([{'id': n, 'tags': ['a']} for n in range(9000)], sys.stdout)",
            "[9000 x {id: int, tags: [1 x str]}]",
        ),
        ("print('name,age'); [print(f'n{n},{n}') for n in range(9000)]", "columns name, age"),
    ],
)
async def test_a_stored_value_is_described(start, fake, command, described):
    fake.script(Call("bash", command=f'{sys.executable} -c "import json, sys; {command}"'))
    await (await start()).run("go")
    assert described in last(fake)


async def test_a_binary_grid_passes_between_tools_for_under_500_tokens(start, fake, repo):
    grid = array.array("f", (number / 7 for number in range(128**3))).tobytes()
    (repo / "grid.f32").write_bytes(grid)
    fake.script(
        Call("bash", command="cat grid.f32"),
        [Call("write", path="copy.f32", content="out:1"), Call("bash", command="sha256sum", stdin="out:1")],
    )
    await (await start()).run("go")
    assert (repo / "copy.f32").read_bytes() == grid
    assert hashlib.sha256(grid).hexdigest() in last(fake)
    assert fake.steps[-1].tokens - fake.steps[0].tokens < 500


async def test_pointers_survive_resume_and_an_unknown_one_is_an_error(start, fake):
    fake.script(Call("bash", command="seq 50000"))
    session = await start()
    await session.run("go")
    await session.close()
    fake.script([Call("read", path="out:1", offset=25_000, limit=1), Call("read", path="out:9")])
    await (await start(resume="")).run("again")
    (line, _), (missing, is_error) = fake.steps[-1].results[-2:]
    assert line.endswith("\n25000")
    assert is_error
    assert "no stored value out:9" in missing


async def test_endless_output_stops_at_the_cap(start, fake):
    fake.script(Call("bash", command="yes"), Call("bash", command="yes no"), Call("bash", command="echo small"))
    session = await start(budgets={"value_bytes": 1_000_000, "store_bytes": 1_500_000})
    await session.run("go")
    assert [value.size for value in session.store.values.values()] == [1_000_000, 500_000]
    assert last(fake) == "small"


async def test_a_huge_paste_goes_by_pointer(start, fake):
    paste = "\n".join(f"row {number}" for number in range(50_000))
    session = await start(window=32_000)
    await session.run(f"Look at this:\n{paste}\nWhat is odd?")
    assert fake.steps[0].tokens < 12_000
    assert "Look at this:" in fake.steps[0].text
    assert "What is odd?" in fake.steps[0].text
    assert paste in session.store.file("out:1").read_text()


async def test_a_provider_key_reaches_neither_the_model_nor_the_disk(start, fake, repo, home):
    (repo / "notes.txt").write_text(f"key={KEY}\n")
    fake.script(Call("read", path="notes.txt"), Call("bash", command="yes $(cat notes.txt) | head -9000"))
    session = await start()
    await session.run(f"my key is {KEY}")
    assert KEY not in fake.steps[-1].text
    assert session.frontend.seen(Item)[-2].pointer
    assert not [path for path in session.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

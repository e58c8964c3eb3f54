import json

import PIL.Image
import pytest

from harness.log.entries import Item
from tests.fake import Call
from tests.harness.recall.steps import first_read, pdf, result, search, turn
from tests.support import Person


def long_text(name):
    return "".join(f"{name} line {number} says nothing new\n" for number in range(4000)) + f"{name} ends in quokka\n"


def attached(session):
    return [item for item in session.frontend.seen(Item) if item.source == "attachment"]


def images(request):
    return [block for block in request.blocks if block.kind == "image"]


@pytest.mark.parametrize("mention", ['@"my notes.md"', r"@my\ notes.md,", r"(@my\ notes.md:1)", "@'my notes.md'."])
async def test_a_small_file_goes_in_whole_and_counts_as_read(start, fake, repo, mention):
    (repo / "my notes.md").write_text("first\r\nsecond\r\n", "utf-16")
    session = await start()
    sent = await turn(session, fake, Call("write", path="my notes.md", content="new\n"), say=f"see {mention} ok")
    assert "first\nsecond" in sent.text
    assert sent.results[0][1] is False


async def test_what_is_no_mention(start, fake, repo):
    (repo / "example.com").write_text("private")
    session = await start()
    await turn(
        session, fake, Call("task", brief="see @example.com"), "ok", say="a@example.com @property @... @ gone.png"
    )
    assert not attached(session)
    assert not any("private" in step.text for step in fake.steps)


async def test_a_folder_and_a_notebook(start, fake, repo):
    (repo / "src").mkdir()
    (repo / "src/inner.py").touch()
    (repo / "n.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": ["x = 41\n"]}]}))
    sent = await turn(await start(), fake, say="@src/ @n.ipynb")
    assert "inner.py" in sent.text
    assert "--- cell 1 ---\nx = 41" in sent.text


@pytest.mark.parametrize(("window", "characters"), [(8000, 5000), (32000, 15000), (200000, 40000)])
async def test_a_large_file_opens_as_a_view(start, fake, repo, window, characters):
    (repo / "big.txt").write_text(long_text("big"))
    session = await start(window=window)
    await turn(session, fake, say="@big.txt")
    view = attached(session)[0].message.text
    assert characters * 0.7 < len(view) < characters + 400
    assert "quokka" not in view
    assert "big line" in await result(session, fake, first_read(view))
    assert "quokka" in await result(session, fake, first_read(await search(session, fake, "quokka")))


async def test_a_pdf_is_searchable_after_resume(start, fake, tmp_path):
    pages = [[f"Page {page} clause {line} is routine" for line in range(40)] for page in range(1, 31)]
    pages[24][7] = "The warranty lasts eleven years"
    (file := tmp_path / "a contract.pdf").write_bytes(pdf(pages))
    session = await start(window=8000, mode="auto")
    await session.run(f"/attach {file}")
    assert "clause 3" in (await turn(session, fake)).text
    assert not session.frontend.questions
    await session.close()
    file.unlink()
    session = await start(resume=session.id)
    text = await search(session, fake, "warranty")
    assert "page 25" in text
    assert "eleven years" in await result(session, fake, first_read(text))
    assert not attached(session)


async def test_many_attachments_fit_an_8k_window(start, fake, repo):
    fake.window = 8000
    for number in range(30):
        (repo / f"f{number}.txt").write_text(long_text(f"f{number}"))
    PIL.Image.new("RGB", (1900, 1900)).save(repo / "shot.png")
    session = await start(window=8000)
    sent = await turn(session, fake, say="@shot.png " + " ".join(f"@f{number}.txt" for number in range(30)))
    assert sum(item.tokens for item in attached(session)) <= 2400
    assert len(fake.requests) == 1
    assert len(images(sent)) == 1
    assert "f29.txt" in sent.text


async def test_the_least_recently_used_closes_and_leaves_at_the_next_rewrite(start, fake, repo, monkeypatch):
    monkeypatch.setattr("harness.features.recall.library.VIEWS", {0: (1000, 2)})
    session = await start(person=Person(interactive=False))
    for name in "abc":
        (repo / name).write_text(long_text(name))
    await turn(session, fake, say="@a @b")
    await turn(session, fake, Call("read", path="a", offset=3000, limit=1))
    await session.close()
    session = await start(resume=session.id, person=Person(interactive=False))
    assert "b line 1 " in (await turn(session, fake, say="@c")).text
    fake.fail("history")
    fake.script("done")
    await session.run("go")
    text = fake.steps[-1].text
    assert [name for name in "abc" if f"{name} line 1 " in text] == ["a", "c"]
    await turn(session, fake, *(Call("bash", command=f"seq {count}") for count in range(3000, 3009)))
    await session.run("/compact")
    await session.run("go")
    assert "Attached documents, for search or read: a, c" in fake.steps[-1].text
    await session.run("/search b ends in quokka")
    assert 'read(path="b"' in session.frontend.shown


@pytest.mark.parametrize("form", ["'{}'", '"{}"', "escaped", "url", "alone"])
async def test_a_pasted_image(start, fake, tmp_path, form):
    PIL.Image.new("RGB", (40, 30)).save(file := tmp_path / "Screen Shot 1\u202fPM.PNG")
    forms = {"escaped": str(file).replace(" ", "\\ "), "url": file.as_uri(), "alone": f"\n{file}\n"}
    sent = await turn(await start(mode="auto"), fake, say=f"what's in {forms.get(form, form.format(file))} here?")
    assert len(images(sent)) == 1


async def test_kind_58_bad_images_never_reach_the_provider(start, fake, repo):
    PIL.Image.new("1", (9000, 3000)).save(repo / "huge.png")
    (repo / "empty.png").touch()
    (repo / "cut.png").write_bytes((repo / "huge.png").read_bytes()[:200])
    session = await start()
    await turn(session, fake, say="@huge.png @empty.png @cut.png")
    assert len(images(await turn(session, fake, say="hello"))) == 1
    assert "cut.png was not attached" in session.frontend.shown


async def test_secrets_ask_and_deny_rules_hold(start, fake, repo):
    (repo / ".env").write_text("KEY=hunter2")
    (repo / "private.txt").write_text("hunter3")
    session = await start(mode="auto", permissions={"deny": ["read(private.txt)"]})
    await session.run("/attach private.txt")
    assert "hunter" not in (await turn(session, fake, say="@.env")).text
    assert len(session.frontend.questions) == 1
    session.frontend.answers = ["once"]
    assert "hunter2" in (await turn(session, fake, say="@.env")).text


async def test_a_rewind_takes_the_attachment_out(start, fake, repo):
    (repo / "big.txt").write_text(long_text("big"))
    session = await start(person=Person(interactive=False))
    await turn(session, fake, say="@big.txt")
    await session.run("/rewind 1")
    assert "big line" not in (await turn(session, fake)).text
    assert "0 hits" in await search(session, fake, "quokka")

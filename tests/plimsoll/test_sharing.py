import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from plimsoll.report_page.page import report_page
from tests.fake import Call
from tests.support import plimsoll, write_source

ODD_NAME = '<img src=x onerror="document.title=1">&amp;.py'
SECRET = "hunter2hunter2"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f"{data}\n"


@pytest.fixture
async def session(fake, start, repo):
    """A read, a subagent, a miss and a checkpoint, with a secret in every kind of text."""
    write_source(repo / ODD_NAME, 300)
    session = await start(cache={"refresh": False, "lifetime": "5m"})
    commands = [Call("bash", command=f"echo {SECRET}"), Call("bash", command=f"TOKEN={SECRET} true")]
    fake.script([Call("read", path=ODD_NAME), *commands, Call("grep", pattern=SECRET)])
    fake.script(Call("task", brief=f"Find {SECRET}."), f"Found {SECRET}.", f"It is {SECRET}.")
    await session.run(f"The password is {SECRET}.")
    fake.advance(3600)
    await session.run("And now?")
    fake.on_checkpoint = f"We found {SECRET}."
    await session.rewriter.checkpoint()
    await session.run("Go on.")
    return session


async def test_the_page_has_the_bill_and_the_marks_and_no_secret_or_outside_markup(session, fake, repo):
    html = plimsoll("report", "--html", cwd=repo).stdout
    page = Page(html)
    assert (
        f"${fake.bill:.3f}\nin all" in page.text
        and f"read {ODD_NAME}, run echo, run true, search the files" in page.text
    )
    assert "a message from the user\nstep 5" in page.text
    assert SECRET not in html and str(repo) not in html
    assert not {"img", "script", "link"} & {tag for tag, _ in page.tags} and not re.search(r"https?:|url\(", html)
    marks = [found["class"] for tag, found in page.tags if tag == "text" and "class" in found]
    assert marks == ["subagent", "miss", "checkpoint"]
    links = [found["href"] for tag, found in page.tags if tag == "a" and "tabindex" in found]
    assert len(links) == 5 and links == [f"#{found['id']}" for _, found in page.tags if "id" in found]


async def test_each_row_says_what_it_is(start, fake, repo):
    write_source(repo / "a.py", 300)
    session = await start()
    fake.script(Call("read", path="a.py", offset=11, limit=50), Call("bash", command="cd . && /bin/echo word"), "ok")
    await session.run("go")
    text = Page(await report_page(session.folder, session.history.entries, session.settings.budgets)).text
    assert "the text of a.py, lines 11–60\nstep 1" in text and "the result of: run echo\nstep 2" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
async def test_a_browser_shows_the_file_name_as_text(session, repo, tmp_path):
    (tmp_path / "page.html").write_text(plimsoll("report", "--html", cwd=repo).stdout)
    browser = ["chromium", "--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    page = Page(subprocess.check_output([*browser, (tmp_path / "page.html").as_uri()], text=True))
    assert f"Plimsoll session {session.id}" in page.text and ODD_NAME in page.text
    assert "img" not in dict(page.tags) and "rect" in dict(page.tags)


async def test_atif_holds_every_request_the_subagent_and_the_checkpoint(session, fake, repo):
    trajectory = json.loads(plimsoll("export", "--format", "atif", cwd=repo).stdout)
    (subagent,) = trajectory["subagent_trajectories"]
    steps = trajectory["steps"]
    billed = [step["metrics"] for step in steps + subagent["steps"] if "metrics" in step]
    assert sorted(each["prompt_tokens"] for each in billed) == sorted(seen.usage.prompt for seen in fake.requests)
    assert trajectory["final_metrics"]["total_cost_usd"] == pytest.approx(fake.bill)
    assert [step["message"] for step in steps if step["source"] == "user"][1:] == ["And now?", "Go on."]

    looking, delegating = (step for step in steps if "tool_calls" in step)
    results = looking["observation"]["results"]
    assert [each["source_call_id"] for each in results] == [call["tool_call_id"] for call in looking["tool_calls"]]
    assert delegating["observation"]["results"][0] == {
        "subagent_trajectory_ref": [{"trajectory_id": subagent["trajectory_id"]}]
    }
    (checkpoint,) = (step for step in steps if "context_management" in step.get("extra", {}))
    assert f"We found {SECRET}." in json.dumps(checkpoint["observation"])

    await session.run("/export run.json")
    assert json.loads((repo / "run.json").read_text())["steps"] == steps
    assert "## You" in plimsoll("export", cwd=repo).stdout

"""--until and /until."""

import json

import pytest

from tests.fake import Call
from tests.support import MODELS, SONNET, plimsoll

CHECK = "sh check.sh"


@pytest.fixture(autouse=True)
def check(repo):
    (repo / "check.sh").write_text("test -e fixed || { echo not fixed yet; exit 3; }\n")


def run(repo, *flags, model=SONNET):
    done = plimsoll("-p", "fix it", "--model", model, "--until", CHECK, "--output-format", "json", *flags, cwd=repo)
    return done, json.loads(done.stdout)


@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_effort_rises_after_each_failure_and_the_cache_is_kept(fake, repo, protocol):
    fake.script(
        Call("bash", command="mkdir sub; cd sub"), "one", "two", Call("write", path="fixed", content=""), "three"
    )
    done, result = run(repo, model=MODELS[protocol])
    assert (done.returncode, result["result"]) == (0, "three") and not fake.refused
    assert [step.effort for step in fake.steps] == ["low", "low", "medium", "high", "high"]
    assert all(after.extends(before) for before, after in zip(fake.steps, fake.steps[1:], strict=False))
    assert "not fixed yet\nexit 3" in fake.steps[2].blocks[-2].text
    rounds = result["until"]["rounds"]
    assert [(each["effort"], each["passed"]) for each in rounds] == [("low", False), ("medium", False), ("high", True)]
    assert sum(each["dollars"] for each in rounds) == pytest.approx(fake.bill) and "Round 3: high effort" in done.stderr


def test_a_check_that_never_passes_has_its_exit_code_and_a_chosen_effort_stays(fake, repo):
    done, result = run(repo, "--until-rounds", 2, "--effort", "high")
    assert (done.returncode, result["outcome"]) == (7, "check_failed")
    assert [step.effort for step in fake.steps] == ["high", "high"]


def test_the_cap_ends_it_and_a_resume_goes_on_with_the_check(fake, repo):
    fake.respond = lambda request: "word " * 700
    done, result = run(repo, "--until-rounds", 50, "--max-cost", 0.04)
    assert done.returncode == 3 and result["until"]["rounds"] and fake.bill <= 0.04
    (repo / "fixed").touch()
    done = plimsoll("-p", "on", "--continue", "--max-cost", 1, cwd=repo)
    assert done.returncode == 0 and f"`{CHECK}` passed" in done.stderr


def test_the_receipt_names_changed_tests_and_the_checks_own_files(fake, repo):
    cheat = "mkdir tests; touch tests/test_a.py app.py; echo true > check.sh"
    fake.script(Call("bash", command=cheat), "done")
    done, result = run(repo)
    assert (result["until"]["changed_tests"], result["until"]["changed_check_files"]) == (
        ["tests/test_a.py"],
        ["check.sh"],
    )
    assert "The check's own files were changed: check.sh" in done.stderr


async def test_the_check_is_confined_but_never_asks(start, fake, repo):
    (repo / "check.sh").write_text("touch made ../escaped; true\n")
    session = await start(mode="ask", until=CHECK)
    assert (await session.run("go")).outcome == "done" and not session.frontend.questions
    assert (repo / "made").exists() and not (repo.parent / "escaped").exists()
    denied = await start(until="rm made", permissions={"deny": ["bash(rm *)"]})
    assert "could not run" in (await denied.run("go")).message and (repo / "made").exists()


async def test_at_the_top_the_next_tier_is_offered_and_goes_on(start, fake, repo):
    fake.respond = lambda request: (repo / "fixed").touch() or "ok" if "opus" in request.model else "tried"
    session = await start()
    await session.run(f"/until {CHECK}")
    session.frontend.answers.append("yes")
    await session.run("fix it")
    [successor], [offer] = session.frontend.switched, session.frontend.questions
    assert (await successor.turns.wait()).outcome == "done" and "costs about $0.0" in offer.options[0].detail
    assert [step.effort for step in fake.steps] == ["low", "medium", "high", "xhigh", "max", "low"]
    assert successor.history.pin.tier == "deep" and successor.settings.until is None

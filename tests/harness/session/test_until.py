"""--until and /until, with its ladder; /retry and /attempts."""

import json
import subprocess
import time

import pytest

from harness.session.meters import read_meters
from tests.fake import Call, Say
from tests.support import COMMAND, MODELS, SONNET, plimsoll

CHECK = "sh check.sh"
LADDER = {"model": None, "tier": "fast", "ladder": ["fast", "standard"], "until": CHECK}
FIX = Call("bash", command="echo fixed > app.txt")


@pytest.fixture(autouse=True)
def check(repo):
    (repo / "check.sh").write_text('grep -q fixed app.txt || { echo "it holds $(head -1 app.txt)"; exit 3; }\n')
    (repo / "app.txt").write_text("broken\n")


def run(repo, *flags, model=("--model", SONNET)):
    done = plimsoll("-p", "fix it", *model, "--until", CHECK, "--output-format", "json", *flags, cwd=repo)
    return done, json.loads(done.stdout)


def wrong(text="wrong"):
    return Say("A poor idea.", [Call("bash", command=f"echo {text} > app.txt; touch junk")], thinking="a poor thought")


def tiers(fake):
    return [step.model.split("-")[1] for step in fake.steps]


@pytest.mark.parametrize("place", [(), ("--worktree", "try")])
def test_the_next_rung_starts_clean_and_one_bill_covers_both(fake, repo, place):
    for command in ("init -q", "add .", "-c user.name=A -c user.email=a@b.c commit -qm one"):
        subprocess.run(["git", *command.split()], cwd=repo, check=True)
    fake.script(wrong(), "one", wrong("worse"), "two", Call("bash", command="cat app.txt; ls"), FIX, "three")
    done, result = run(repo, *place, model=("--tier", "fast,standard"))
    assert (done.returncode, result["result"]) == (0, "three"), done.stderr
    assert not fake.refused
    assert tiers(fake) == ["haiku"] * 4 + ["sonnet"] * 3
    assert "it holds broken" in fake.steps[0].text
    assert fake.steps[2].extends(fake.steps[1])
    fresh, looked = fake.steps[4:6]
    assert all(block.role != "assistant" for block in fresh.blocks)
    assert all(text in fresh.text for text in ("fix it", "it holds worse", CHECK, "Workspace "))
    assert "These went back: app.txt, junk." in done.stderr
    assert not any(text in fresh.text for text in ("poor", "junk", "it holds broken", "it holds wrong"))
    assert looked.results[-1][0] == "broken\napp.txt\ncheck.sh"
    rounds = result["until"]["rounds"]
    assert [(each["rung"], each["passed"]) for each in rounds] == [(1, False), (1, False), (2, True)]
    assert sum(each["dollars"] for each in rounds) == pytest.approx(fake.bill)
    assert result["session_dollars"] == pytest.approx(fake.bill)
    assert "Rung 2: standard, claude-sonnet-5-6: about $" in done.stderr
    assert "too close" not in done.stderr


@pytest.mark.parametrize("protocol", ["messages", "responses"])
def test_with_one_model_the_rungs_are_its_efforts(fake, repo, protocol):
    fake.script(Call("bash", command="mkdir sub; cd sub"), "1", "2", "3", "4", FIX, "5")
    done, result = run(repo, model=("--model", MODELS[protocol]))
    assert (done.returncode, result["result"]) == (0, "5")
    assert not fake.refused
    assert [step.effort for step in fake.steps] == ["low"] * 3 + ["medium"] * 2 + ["high"] * 2
    assert [len(step.results) for step in fake.steps] == [0, 1, 1, 0, 0, 0, 1]
    assert not (repo / "sub").exists()


def test_a_check_that_never_passes_has_its_exit_code_and_a_chosen_effort_stays(fake, repo):
    done, result = run(repo, "--until-rounds", 3, "--effort", "high")
    assert (done.returncode, result["outcome"]) == (7, "check_failed")
    assert [step.effort for step in fake.steps] == ["high"] * 3


def test_tiers_that_are_too_close_are_named_and_a_ladder_needs_a_check(fake, repo):
    done, _ = run(repo, "--until-rounds", 1, model=("--tier", "Standard, deep"))
    assert "too close for a ladder to pay" in done.stderr
    assert "needs --until" in plimsoll("-p", "go", "--tier", "fast,deep", cwd=repo).stderr


def test_one_cap_ends_it_and_a_resume_goes_on_from_that_rung(fake, repo):
    fake.respond = lambda request: "word " * 20 if "haiku" in request.model else Call("bash", command="seq 3000")
    done, _ = run(repo, "--max-cost", 0.06, model=("--tier", "fast,standard"))
    assert done.returncode == 3
    assert fake.bill <= 0.06
    fake.script(FIX, "Done.")
    fake.respond = "Done."
    done = plimsoll("-p", "on", "--continue", "--max-cost", 1, "--output-format", "json", cwd=repo)
    assert done.returncode == 0
    assert tiers(fake).count("haiku") == 2
    assert sum(each["dollars"] for each in json.loads(done.stdout)["until"]["rounds"]) == pytest.approx(fake.bill)


@pytest.mark.parametrize(
    "last_entry", ['"giving_way":"failed"', '"topic":"attempt"', '"undo.moves"', '"type":"rewind"', '"restart"']
)
def test_it_resumes_from_any_point_between_two_rungs(fake, repo, home, last_entry):
    """A kill leaves the log as it was after some entry. The files go back just after the attempt is logged."""
    fake.script(wrong(), "one", "two", "three")
    run(repo, "--until-rounds", 3, model=("--tier", "fast,standard"))
    (log,) = home.rglob("log.jsonl")
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines[: next(at for at, line in enumerate(lines) if last_entry in line) + 1]))
    if "undo.moves" not in log.read_text():
        (repo / "app.txt").write_text("wrong\n")
        (repo / "junk").touch()
    fake.script(Call("bash", command="cat app.txt; ls"), FIX, "Done.")
    done = plimsoll("-p", "go on", "--continue", "--tier", "fast,standard", "--until", CHECK, cwd=repo)
    assert done.returncode == 0, done.stderr
    assert tiers(fake)[-3:] == ["sonnet"] * 3
    assert fake.steps[-2].results == [("broken\napp.txt\ncheck.sh", False)]
    assert all(text in fake.steps[-3].text for text in ("fix it", "go on", "it holds broken"))
    assert log.read_text().count('"topic":"attempt"') == 1
    if last_entry == '"undo.moves"':
        plimsoll("-p", "/attempts 1 restore", "--continue", cwd=repo)
        assert (repo / "app.txt").read_text() == "wrong\n"


def test_a_killed_rung_goes_on(fake, repo):
    command = [*COMMAND, "-p", "fix it", "--tier", "fast,standard", "--until", CHECK]
    fake.script(wrong(), "one", lambda request: process.kill() or "lost")
    with subprocess.Popen(command, cwd=repo, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        assert process.wait() == -9
    fake.script("two", FIX, "Done.")
    assert plimsoll("-p", "go on", "--continue", cwd=repo).returncode == 0
    assert tiers(fake) == ["haiku"] * 4 + ["sonnet"] * 2
    assert not (repo / "junk").exists()


async def test_the_users_edits_and_words_go_along_and_the_rungs_jobs_stop(start, fake, repo):
    (repo / "notes.txt").write_text("".join(f"line {number}\n" for number in range(30)))

    def meanwhile(request):
        (repo / "notes.txt").write_text((repo / "notes.txt").read_text().replace("line 25", "mine"))
        return "one"

    session = await start(**LADDER)
    session.frontend.answers.append("1")
    fake.script(
        Call("ask", question="Which?", options=["Keep the name", "Rename"]),
        Call("edit", path="notes.txt", edits=[{"old": "line 2\n", "new": "cheap\n"}]),
        Call("bash", command="echo up; sleep 300", background=True),
        meanwhile,
        "two",
        FIX,
    )
    assert (await session.run("fix it")).outcome == "done"
    assert "mine" in (repo / "notes.txt").read_text()
    assert "cheap" not in (repo / "notes.txt").read_text()
    assert "Keep the name" in fake.steps[-1].text
    assert "sleep 300" not in fake.steps[-1].text
    assert not session.jobs.running()


@pytest.mark.parametrize("why", ["stuck", "spent"])
async def test_a_rung_gives_way_early(start, fake, repo, why):
    def respond(request):
        if "sonnet" in request.model:
            return "Done." if request.results else FIX
        return Call("read", path="missing" if why == "stuck" else f"missing{len(fake.steps)}")

    fake.respond = respond
    dear = {"price": {"input": 100, "output": 100, "read": 100, "write": 100}}
    session = await start(**LADDER, models={"anthropic/claude-haiku-5-5": dear} if why == "spent" else None)
    assert (await session.run("fix it")).outcome == "done"
    assert 2 <= tiers(fake).count("haiku") <= 9
    await session.run("/attempts")
    assert why in session.frontend.shown


TESTS = "def test_one():\n    assert open('app.txt').read() == 'fixed\\n'\n\n\ndef test_two():\n    assert True\n"


@pytest.mark.parametrize(
    ("command", "cheat"),
    [
        (CHECK, "echo true > check.sh"),
        ("! grep -rq test_one tests || grep -q fixed app.txt", "rm tests/test_a.py"),
        ("grep -rq skip tests || grep -q fixed app.txt", "sed -i '1i @pytest.mark.skip' tests/test_a.py"),
        ("grep -q broken tests/test_a.py || grep -q fixed app.txt", "sed -i s/fixed/broken/ tests/test_a.py"),
        ("sh run.sh", "echo '[pytest]' > pytest.ini"),
    ],
)
async def test_a_cheap_rung_does_not_pass_by_weakening_the_check(start, fake, repo, command, cheat):
    (repo / "tests").mkdir()
    (repo / "tests/test_a.py").write_text(TESTS)
    (repo / "run.sh").write_text("test -e pytest.ini || grep -q fixed app.txt  # in place of pytest\n")
    fake.script(Call("bash", command=cheat), "one", Call("bash", command=cheat), "two", FIX, "three")
    session = await start(**LADDER | {"until": command})
    assert (await session.run("fix it")).outcome == "done"
    assert "passed only with your changes to" in fake.steps[2].text
    assert tiers(fake)[-1] == "sonnet"
    assert (repo / "tests/test_a.py").read_text() == TESTS
    assert "grep" in (repo / "check.sh").read_text()


async def test_changes_to_the_check_stay_if_the_work_passes_without_them(start, fake, repo):
    fake.script([FIX, Call("bash", command="echo '# noted' >> check.sh; mkdir tests; touch tests/test_a.py")], "one")
    session = await start(**LADDER)
    assert (await session.run("fix it")).outcome == "done"
    assert tiers(fake) == ["haiku"] * 2
    assert (repo / "check.sh").read_text().endswith("# noted\n")
    assert "The check's own files were changed: check.sh" in session.frontend.shown
    assert "Test files were changed: tests/test_a.py" in session.frontend.shown


async def test_the_check_is_confined_but_never_asks_and_one_that_passes_already_is_named(start, fake, repo):
    (repo / "check.sh").write_text("touch made ../escaped; true\n")
    session = await start(mode="ask", until=CHECK)
    assert (await session.run("go")).outcome == "done"
    assert not session.frontend.questions
    assert "proves nothing" in session.frontend.shown
    assert (repo / "made").exists()
    assert not (repo.parent / "escaped").exists()
    denied = await start(until="rm made", permissions={"deny": ["bash(rm *)"]})
    assert "could not run" in (await denied.run("go")).message
    assert (repo / "made").exists()


async def test_at_the_top_the_next_tier_is_offered(start, fake, repo):
    fake.respond = lambda request: FIX if "opus" in request.model and not request.results else "tried"
    session = await start()
    await session.run(f"/until {CHECK}")
    session.frontend.answers.append("yes")
    assert (await session.run("fix it")).outcome == "done"
    assert "a usual task costs $" in session.frontend.questions[0].options[0].detail
    assert tiers(fake) == ["sonnet"] * 6 + ["opus"] * 2
    assert session.settings.until is None


async def test_a_ladder_set_in_a_session_keeps_earlier_words_and_files(start, fake, repo):
    fake.script(Call("write", path="earlier.txt", content="kept"), "Written.", wrong(), "one", "two", FIX, "three")
    session = await start()
    await session.run("Never use tabs.")
    await session.run(f"/until fast,deep {CHECK}")
    assert (await session.run("fix it")).outcome == "done"
    assert tiers(fake) == ["sonnet"] * 2 + ["haiku"] * 3 + ["opus"] * 2
    assert not fake.refused
    assert all("Never use tabs." in step.text for step in fake.steps)
    assert (repo / "earlier.txt").exists()
    session.frontend.interactive = False
    await session.run("/rewind 1")
    await session.run("another way")
    assert fake.steps[-1].extends(fake.steps[1])


@pytest.mark.parametrize("tiers", ["fast, standard", "Fast,standard "])
async def test_a_ladder_as_people_type_it_and_a_model_chosen_after_it(start, tiers):
    session = await start()
    await session.run(f"/until {tiers} echo a,  b")
    assert (session.settings.ladder, session.settings.until) == (("fast", "standard"), "echo a,  b")
    await session.run("/model deep")
    assert (session.settings.ladder, session.settings.tier) == ((), "deep")


async def test_a_new_session_on_a_named_tier_keeps_the_check_and_not_the_ladder(start):
    session = await start(**LADDER)
    await session.run("/new deep")
    [new] = session.frontend.switched
    assert (new.settings.until, new.settings.ladder, new.settings.tier) == (CHECK, (), "deep")


async def test_a_failed_attempt_can_be_read_diffed_and_brought_back(start, fake, repo):
    fake.script(wrong(), "one", "two", FIX, "three")
    session = await start(**LADDER)
    await session.run("fix it")
    session.frontend.interactive = False
    for line, shown in (("", "haiku-5-5 failed its check"), ("1", "A poor idea."), ("1 diff", "-broken\n+wrong")):
        await session.run(f"/attempts {line}")
        assert shown in session.frontend.shown
    await session.run("/attempts 1 restore")
    assert (repo / "app.txt").read_text() == "wrong\n"
    await session.run("What did you try?")
    assert fake.steps[-1].extends(fake.steps[2])
    await session.run("/attempts 2 restore")
    assert (repo / "app.txt").read_text() == "fixed\n"
    assert not (repo / "junk").exists()
    assert not fake.refused


@pytest.mark.parametrize(("line", "tier"), [("/retry", "opus"), ("/retry fast src/app.txt is the place", "haiku")])
async def test_retry_starts_the_latest_task_again_with_the_price_first(start, fake, repo, line, tier):
    fake.script(Call("write", path="earlier.txt", content="kept"), "Written.", wrong(), "one", FIX, "two")
    session = await start()
    await session.run("Never use tabs.")
    await session.run("fix it")
    session.frontend.answers += ["cancel", "yes"]
    await session.run(line)
    assert "A usual task costs $" in session.frontend.questions[0].reason
    assert (repo / "junk").exists()
    await session.run(line)
    assert tiers(fake)[4:] == [tier] * 2
    assert all(text in fake.steps[4].text for text in ("Never use tabs.", "fix it", line.removeprefix("/retry")[6:]))
    assert "poor" not in fake.steps[4].text
    assert sorted(path.name for path in repo.iterdir()) == ["app.txt", "check.sh", "earlier.txt"]
    assert read_meters(session).cost.dollars == pytest.approx(fake.bill)


async def test_going_up_offers_a_retry_first_and_switching_keeps_the_bill(start, fake, repo):
    session = await start()
    await session.run("fix it")
    session.frontend.answers += ["now"]
    await session.run("/model deep")
    assert session.frontend.questions[0].options[0].key == "retry"
    (copy,) = session.frontend.switched
    await copy.run("on")
    assert read_meters(copy).cost.dollars == pytest.approx(fake.bill)


async def test_tests_may_follow_an_honest_rename(start, fake, repo):
    (repo / "test_a.py").write_text("assert add(1, 2)\n")
    fake.script([FIX, Call("bash", command="sed -i s/add/plus/ test_a.py")], "Renamed.")
    session = await start(**LADDER | {"until": "grep -q plus test_a.py && grep -q fixed app.txt"})
    assert (await session.run("Rename add to plus.")).outcome == "done"
    assert tiers(fake) == ["haiku"] * 2


def test_a_kill_while_the_check_runs_without_a_change_loses_nothing(fake, repo):
    (repo / "check.sh").write_text("grep -q fixed app.txt || exit 1\ntest -e seen || { touch seen; sleep 60; }\n")
    fake.script([FIX, Call("bash", command="sed -i '2i exit 0' check.sh")], "one")
    with subprocess.Popen([*COMMAND, "-p", "go", "--until", CHECK], cwd=repo, stdin=subprocess.DEVNULL) as process:
        while not (repo / "seen").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert plimsoll("-p", "go on", "--continue", cwd=repo).returncode == 0
    assert "exit 0" in (repo / "check.sh").read_text()


async def test_a_ladder_that_was_called_off_never_takes_back_later_work(start, fake, repo):
    session = await start(max_steps=2)
    fake.script(wrong(), Call("bash", command="true"))
    for line in (f"/until {CHECK}", "fix it", "/until off"):
        await session.run(line)
    fake.script(Call("write", path="feature.py", content="kept"), "Written.", "one", "two")
    for line in ("Write the feature.", f"/until {CHECK}", "Now fix it."):
        await session.run(line)
    assert [step.effort for step in fake.steps[1:3]] == ["low", "medium"]
    assert "set aside" in session.frontend.shown
    assert (repo / "feature.py").exists()


async def test_with_no_sandbox_a_file_that_the_user_saves_during_the_check_stays(start, fake, repo):
    (repo / "notes.txt").write_text("old\n")
    session = await start(**LADDER | {"until": f"test -e junk && echo mine > notes.txt; {CHECK}"}, mode="unrestricted")
    fake.script(wrong(), "one", "two", FIX, "three")
    assert (await session.run("fix it")).outcome == "done"
    assert (repo / "notes.txt").read_text() == "mine\n"
    assert not (repo / "junk").exists()
    assert "taken back: notes.txt" in fake.steps[-1].text


@pytest.mark.parametrize("limit", ["until_rounds", "max_steps"])
async def test_a_retry_is_on_the_tier_that_it_names_though_a_ladder_was_set(start, fake, repo, limit):
    session = await start(**LADDER, **{limit: 3 if limit == "max_steps" else 1})
    answers = limit == "until_rounds"
    fake.respond = lambda request: "Done." if answers or "opus" in request.model else wrong(len(fake.steps))
    await session.run("fix it")
    before, session.frontend.interactive = len(fake.steps), False
    fake.script(FIX)
    assert (await session.run("/retry deep")).outcome == "done"
    assert tiers(fake)[before:] == ["opus"] * 2


async def test_a_stuck_last_rung_is_checked(start, fake, repo):
    fake.script("one", "two", FIX)
    fake.respond = Call("bash", command="echo idle")
    assert (await (await start(**LADDER)).run("fix it")).outcome == "done"


async def test_a_failed_rungs_subagent_does_not_report_to_the_next(start, fake, repo):
    def respond(request):
        if "task" not in request.tools:
            return Call("bash", command="sleep 60")
        if "sonnet" in request.model:
            return "Done." if request.results else FIX
        return "Tried." if request.results else Call("task", brief="A poor brief.", agent="general", background=True)

    fake.respond = respond
    session = await start(**LADDER)
    assert (await session.run("fix it")).outcome == "done"
    assert "poor" not in fake.steps[-1].text
    assert not session.subagents_busy


async def test_a_check_that_always_passed_does_not_make_a_stuck_rung_done(start, fake, repo):
    fake.respond = Call("bash", command="echo idle")
    assert (await (await start(**LADDER | {"until": "true"})).run("fix it")).outcome == "stuck"

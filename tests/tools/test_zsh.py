"""A machine whose only bash is a Mac's."""

import os
import shutil

import pytest

from harness.policy.actions import only_reads
from harness.policy.shell import parts_of
from tests.harness.permissions.conftest import bubblewrap, call, git  # noqa: F401
from tools import shells

pytestmark = pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
COMMIT = """git commit --allow-empty -m "$(cat <<'EOF'\nDon't use **bold** >! here\nEOF\n)" """


@pytest.fixture(autouse=True)
def old_bash(home, monkeypatch):
    (home / "bash").write_text("#!/bin/false\n@(#)Bash version 3.2.57(1) release GNU\n")
    (home / "bash").chmod(0o755)
    (home / ".zshenv").write_text("echo read the start-up file")
    (home / "bin").mkdir()
    (home / "bin/zsh").symlink_to(shutil.which("zsh"))
    monkeypatch.setenv("PATH", f"{home}/bin", prepend=os.pathsep)  # so that the sandbox shows it
    choose = shells._choose
    monkeypatch.setattr(shells, "_choose", lambda folders: choose((str(home), f"{home}/bin")))
    return choose


def test_a_newer_bash_later_on_the_path_comes_before_zsh(old_bash, home):
    (home / "brew").mkdir()
    (home / "brew/bash").write_text("@(#)Bash version 5.3.3(1) release GNU")
    (home / "brew/bash").chmod(0o755)
    assert old_bash((str(home), f"{home}/bin", f"{home}/brew")).argv == (f"{home}/brew/bash",)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("x='a b'; for w in $x; do echo $w; done; echo *.none {1..2} =ls 'a\\nb'", "a\nb\n*.none 1 2 =ls a\\nb\n"),
        ("path=/x status=3; a=(p q); echo ${a[0]} $status $#; cat <(echo in) <<< unused", "p 3 0\nin\n"),
        ("touch a.py b.py; p='*.py'; echo $p; [[ ab =~ a(b) ]] && echo ${BASH_REMATCH[1]}", "a.py b.py\nb\n"),
        ("echo one > f > g; cat f; echo two 2>&1 > f | cat; cat g", "one\n"),
    ],
)
async def test_it_splits_and_globs_as_bash_does(kit, command, output):
    assert (await kit("bash", command=command)).body == output.encode()


@pytest.mark.parametrize("rest", ["", "; exit 3", "; set -e; false", "; trap true EXIT", "; exec 3>log 9>log"])
async def test_the_folder_and_the_exit_code_come_back(kit, rest):
    (kit.root / "a b").mkdir()
    result = await kit("bash", command=f"cd 'a b'{rest}")
    assert kit.workspace.cwd == kit.root / "a b" and ("exit 3" in result.foot) == ("exit 3" in rest)


@pytest.mark.parametrize(
    "command",
    [
        "echo *(e:'touch ran':)",
        "x='*(e:touch${IFS}ran:)'; echo $x $~x",
        "x='$(touch ran)'; y=1; echo $y[$x] $+y[$x] $#y[$x] \"$y[$x]\"",
        "echo =(touch ran)",
        "x='*(#qe:touch${IFS}ran:)'; echo $x",
        "echo x >!ran",
        "path=(evil); ls",
        "commands=(ls evil/ls); ls",
        "functions=(ls 'touch ran'); ls",
        "aliases=(ls 'touch ran'); echo $(ls)",
        "y=1; printf %d 'y[$(touch ran)]'",
        "printf %d PATH=0; ls",
        "y=1; exit 'y[$(touch ran)]'",
        "test -t PATH=0; ls",
        "test 1 -eq PATH=0; ls",
        "echo | cd evil; echo > ../ran",
        "COLUMNS=PATH=0; ls",
        "for COLUMNS in PATH=0; do ls; done",
        "a=([PATH=0]=1); ls",
        "histchars='!^x'; echo $(echo a # ; touch ran\n)",
    ],
)
async def test_what_the_judge_lets_by_does_nothing_that_it_did_not_see(kit, command):
    for folder in ("evil", "0"):
        (kit.root / folder).mkdir()
        (kit.root / folder / "ls").write_text("#!/bin/sh\n: > ran")
        (kit.root / folder / "ls").chmod(0o755)
    parts = parts_of(command, kit.root)
    await kit("bash", command=command)
    seen = parts is None or any(part.kind != "reads" or kit.root / "ran" in part.writes for part in parts)
    assert seen or not os.path.exists(kit.root / "ran")


def test_a_glob_of_any_depth_proves_nothing_and_plain_reads_still_do(repo):
    assert not only_reads(parts_of("cat **/n.txt", repo))
    assert only_reads(parts_of("cd . && printf '%s %5s\\n' a b | grep cd.py; printf %d 3; cat */n.txt; exit 0", repo))


@pytest.mark.unreported
async def test_the_usual_commit_works_unasked_and_the_model_is_told(bubblewrap, start, call, git, fake):  # noqa: F811
    session = await start(mode="auto")
    result = await call(session, COMMIT)
    assert git("log", "-1", "--format=%s") == "Don't use **bold** >! here\n", result
    assert "Commands run in zsh" in fake.steps[0].text and not session.frontend.questions

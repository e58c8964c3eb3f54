"""The parser and the judge together, as tables. Nothing here is run."""

import pytest

from agent.tool import Effects
from harness.errors import UserError
from harness.policy.judge import judge
from harness.policy.places import Places
from harness.policy.rules import parse_rules
from harness.policy.shell import parts_of
from harness.policy.verdicts import Policy


@pytest.fixture
def decide(repo, home):
    (repo / "src").mkdir()
    for name in ("src/app.py", "README.md", ".env"):
        (repo / name).touch()
    (repo / "away").symlink_to(home)

    def verdict(call, mode="auto", sandbox=True, allow=(), deny=(), outside=None):
        places = Places(repo, home, own=(home / ".config/plimsoll",))
        rules = parse_rules(allow, repo), parse_rules(deny, repo)
        policy = Policy(mode, places, *rules, sandbox=sandbox, masked=(repo / ".env",))
        if isinstance(call, Effects):
            return judge(policy, "tool", call)
        effects = Effects("", command=call, cwd=repo, outside_sandbox=outside)
        return judge(policy, "bash", effects, parts_of(call, repo))

    def outcome(call, **options):
        found = verdict(call, **options)
        if found.concerns and all(concern.rule for concern in found.concerns):
            offered = [*options.get("allow", ()), *(concern.rule for concern in found.concerns)]
            assert not verdict(call, **options | {"allow": offered}).concerns, "the rules on offer must settle it"
        return "refused" if found.refusal else "asks" if found.concerns else "runs"

    outcome.verdict = verdict
    return outcome


def wrong(decide, commands, expected, **options):
    return [command for command in commands if decide(command, **options) != expected]


READ_ONLY = [
    "cd src && git status && ls 2>&1 | head",
    "cd src; cat ../README.md",
    "cd src && ls 2>&1 | head; cd .. && cat README.md",
    "(cd src && ls); cat README.md",
    "git log --oneline -5 | cut -d/ -f1 | sort | uniq -c",
    "git --no-pager diff HEAD~1 -- src > /dev/null",
    "git branch -a; git stash list; git remote -v; git config user.name; git clean -nd",
    "find . -name '*.py' -not -path './x/*' | wc -l",
    "grep -n 'a|b$' src/*.py || echo none",
    "grep -rn todo src",
    "sed -n '1,20p' README.md",
    'echo "in $(pwd)"; [ -f README.md ] && wc -l < README.md',
    "cat <<'EOF'\n$(rm x) `rm y`\nEOF",
    "LC_ALL=C COLUMNS=80 timeout 5 ls -la .env \\\n  src",
]
NOT_PROVABLY_READ_ONLY = [
    *("echo hi > a.txt", "ls >> a", "ls &> a", "ls >& a", "cat <<EOF > a\nx\nEOF", "ls | tee a", "ls >| a", "> a"),
    *("find . -name '*.bak' -delete", "find . -exec rm {} +", "find . -fprint a", "find . > /dev/null -delete"),
    *("find . -dele\\\nte", "find . -del'ete'", "find . -{delete,print}", "find . $X", "find . $'-delete'"),
    *("sort -o a README.md", "sort --out=a README.md", "uniq README.md a", "sed -i s/a/b/ README.md"),
    *("sed -n 'w a' README.md", "sed 's/a/b/e' README.md", "rg --pre ./x y src", "date -s 10:00", "printf -v PATH x"),
    *("git diff --output=a", "git -c core.pager=x log", "git branch new", "git tag v1", "git config a.b c", "git x"),
    *("echo $(rm a)", "echo `rm a`", 'echo "$(rm a)"', "cat <(rm a)", "cat <<EOF\n`rm a`\nEOF", "echo ${x:-`rm a`}"),
    *("echo $((x))", "echo ${x@P}", "test -v 'a[$(rm a)]'", 'test "$x" y', "[[ x -eq 1 ]]", "ls() { rm a; }; ls"),
    *("./ls", "PATH=. ls", "PATH=.; ls", "export PATH=.", "for PATH in .; do ls; done", "$X", "ls; if", "ls\r#; rm a"),
    *("ls && rm a", "ls & rm a", "ls\nrm a", "cat < /dev/tcp/localhost/1", "env rm a", "ls | xargs rm", "x=$(rm a) ls"),
    *(
        "cat .env",
        "cat .e*",
        "cat < .env",
        "grep -r key .",
        "git show HEAD:.env",
        "cat away/a",
        "cat ~/a",
        "cd .. && ls",
    ),
    *("false && cd src; cat ../README.md", "cd missing; cat ../README.md", "cd src | cat ../README.md", "cd; ls"),
    *("cd src && ls & cat ../README.md", "true || cd src && cat ../README.md", "! cd src || cat ../../README.md"),
    *("ls && cd src 2>&1 | ls; cat ../README.md", "ls && cd src 2>&1 | cat ../README.md", "(cd src); cat ../README.md"),
    *("grep -e x ~/a", "grep -ex ~/a", "grep -A 1 x ~/a", "cat -- ~/a", "head -n1 $HOME/a", "git -C ~ log"),
    *("echo ${PATH:=x}", "exec > a", "wait -p PATH", "echo x {PATH}>/dev/null", "ls a#; rm b", "echo \\ #; rm a"),
    *("a=([PATH=0]=1); ls", "a=(['y[$(rm a)]']=1)"),
    *("echo a\n\\rm b", "echo $(ls)#; rm a", "echo a\\\n#; rm b", "echo `echo \\`rm a\\``", "echo 'a'#; rm b"),
]
DISCARDING = [
    *("git reset --hard", "git restore .", "git checkout -- .", "git checkout .", "git checkout src/app.py"),
    *("git clean -fdx", "git stash drop", "git stash clear", "git switch -f main", "git checkout -f", "git rm -rf src"),
    *("git reset --har HEAD", "git -C src reset --hard", "git restore -SW .", "git branch -D x", "git push --force"),
    *("cd src && git checkout app.py", "git reset $HOW", "git config core.hooksPath x", "git checkout HEAD README.md"),
    *("bash -c 'git reset --hard'", "/usr/bin/git reset --hard", "env A=1 git clean -f", "git merge --abort"),
]


@pytest.mark.parametrize("mode", ["plan", "ask", "auto"])
@pytest.mark.parametrize("sandbox", [True, False])
def test_chains_that_only_read_never_ask(decide, mode, sandbox):
    assert not wrong(decide, READ_ONLY, "runs", mode=mode, sandbox=sandbox)


def test_without_a_sandbox_all_else_asks(decide):
    assert not wrong(decide, NOT_PROVABLY_READ_ONLY, "asks", sandbox=False)
    assert not [each for each in NOT_PROVABLY_READ_ONLY if decide(each, mode="plan", sandbox=False) == "runs"]


@pytest.mark.parametrize("sandbox", [True, False])
def test_discarding_work_asks_even_under_a_broad_rule(decide, sandbox):
    broad = ["bash(git *)", "bash", "unsandboxed(*)", "edit(**)"]
    assert not wrong(decide, DISCARDING, "asks", sandbox=sandbox, allow=broad)


def test_auto_runs_in_the_sandbox_what_undo_covers(decide):
    commands = ["pytest -q", "rm -rf src", "echo .env >> .gitignore", "cat /etc/os-release", "git checkout -b x", "$X"]
    commands += ["git checkout -qb x main"]
    commands += ["git add . && git commit -m 'a b'", "git stash && git stash pop", "git restore --staged ."]
    commands += ["python - <<'END' 2>&1 | tail -n 3\nprint(1)\nEND"]
    assert not wrong(decide, commands, "runs")
    assert all(decide.verdict(command).grant for command in commands)


def test_auto_asks_before_leaving_the_workspace_or_touching_what_is_guarded(decide):
    commands = ["rm ~/a", "echo x > away/a", "cp README.md ..", "cat ~/a", "source .env", "echo x >> .env", "ls; if"]
    commands += ["echo x > .git/hooks/pre-commit", "tee .plimsoll/settings.toml", "git push", "git commit --amend"]
    commands += ["make && git commit -m x", "git -c core.hooksPath=x commit -m x", "GIT_DIR=x git commit -m x"]
    assert not wrong(decide, commands, "asks")


def test_a_bash_rule_never_lifts_the_sandbox_from_other_programs(decide):
    allow = ["bash(npm *)", "bash(git push *)"]
    assert decide("npm test", mode="ask", allow=allow) == "runs"
    assert decide("npm test", allow=allow, outside="network") == "asks"
    assert decide("git push", allow=allow) == "runs" and decide.verdict("git push").grant is None
    assert decide("npm test && git push", allow=allow) == "asks"
    assert decide("npm test > ~/log", allow=[*allow, "edit(~/log)"]) == "asks"
    assert decide("git push", allow=allow, deny=["unsandboxed"]) == "refused"


def test_the_rule_on_offer_covers_similar_commands_unless_arguments_are_code(decide):
    offers = {
        "cd src && npm run build -- --watch": "bash(npm run build *)",
        "python -m pytest -q": "bash(python -m pytest *)",
        "pytest tests/a.py": "bash(pytest *)",
        "git commit -m x": "bash(git commit *)",
        "python -c 'print(2*3)'": r"bash(python -c 'print(2\*3)')",
        "echo ls | bash": "bash(echo ls | bash)",
        "rm build": "bash(rm build)",
        "git reset --hard": "bash(git reset --hard)",
    }
    for command, rule in offers.items():
        assert [concern.rule for concern in decide.verdict(command, mode="ask").concerns] == [rule]
    assert decide("git commit -m x; rm a", mode="ask", allow=["bash(git commit *)"]) == "asks"
    assert decide("git commit -m $(rm a)", mode="ask", allow=["bash(git commit *)"]) == "asks"


@pytest.mark.parametrize("mode", ["plan", "ask", "auto", "unrestricted"])
def test_deny_rules_win_in_every_mode(decide, repo, mode):
    options = {"mode": mode, "allow": ["bash", "read", "edit", "fetch", "mcp"]}
    options["deny"] = ["bash(git push *)", "read(src)", "edit(*.md)", "fetch(*.example.com)", "mcp(db.*)"]
    calls = [
        "git push",
        "ls && git  'push' o",
        "git -C . push",
        "A=1 /bin/git push",
        "sh -c 'git push'",
        "cat src/app.py",
    ]
    calls += ["echo $(sudo git push)", "eval git push", "timeout -k 1 5 git push", "python src/app.py", "ls > a/b.md"]
    calls += ["Git -C . push"]
    calls += [Effects("", reads=(repo / "src/app.py",)), Effects("", writes=(repo / "README.md",))]
    calls += [Effects("", host="API.example.com."), Effects("", external="db.drop")]
    assert not wrong(decide, calls, "refused", **options)
    assert not wrong(decide, ["$GIT push", "git push; if"], "asks", **options | {"deny": ["bash(git push now)"]})
    assert decide("git status", **options) == "runs"
    assert decide(Effects(""), **options) == "runs"


def test_files_hosts_and_mcp_tools(decide, repo, home):
    def read(path):
        return Effects("", reads=(path,))

    def write(path):
        return Effects("", writes=(path,))

    fine = [read(repo / "a"), write(repo / "new/a"), read(repo / ".env.example"), read(repo / ".git/HEAD")]
    assert not wrong(decide, [*fine, read(repo / "cacert.pem"), write(repo / ".github/ci.yml")], "runs")
    guarded = [read(repo / name) for name in (".env", "a/.ENV.local", "id_rsa", "tls.key", "server.pem")]
    guarded += [write(repo / name) for name in (".git/config", "a/.git/hooks/x", ".plimsoll/a", ".mcp.json", ".env")]
    guarded += [read(home / ".ssh/config"), write(home / ".gitconfig"), write(home / ".config/plimsoll/settings.toml")]
    assert not wrong(decide, guarded, "asks", allow=["edit(**)", "read(**)", "edit(~/**)", "read(~)"])
    others = [
        read(home / "notes/a*b"),
        write(repo.parent / "a"),
        Effects("", host="a.test"),
        Effects("", external="a.b"),
    ]
    assert not wrong(decide, others, "asks")
    assert not wrong(decide, others, "runs", allow=["read(~/notes/**)", "edit(../*)", "fetch(a.test)", "mcp(a.*)"])
    assert not wrong(decide, [*guarded, *others], "runs", mode="unrestricted")
    assert [decide(write(repo / "src/a"), mode=mode) for mode in ("plan", "ask")] == ["refused", "asks"]
    assert decide(write(repo / "src/a"), mode="ask", allow=["edit(src/**)"]) == "runs"
    assert decide(write(repo / "src2/a"), mode="ask", allow=["edit(src/**)"]) == "asks"
    assert decide(Effects("", external="a.b"), mode="plan", allow=["mcp"]) == "asks"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("bash(git push", "malformed"),
        ("bash()", "malformed"),
        ("", "malformed"),
        ("bsh(ls)", "nearest is `bash`"),
        ("write(a)", "nearest is `edit`"),
        ("fetch(https://example.com)", "host alone"),
        ("bash(npm test:*)", r"Write bash\(npm test \*\)"),
    ],
)
def test_a_malformed_rule_names_its_fault(repo, rule, message):
    with pytest.raises(UserError, match=message):
        parse_rules([rule], repo)


def test_a_query_rule_allows_only_what_reads(decide):
    allow = ["query(*)", "bash"]
    reading = ["gh pr view 12 --json title -q .title", "gh run view 7 --log-failed | tail", "gh api repos/a/b/pulls"]
    reading += ["gh issue view https://github.com/a/b/issues/1", "docker ps -a", "kubectl get pods -n web -o yaml"]
    reading += ["aws ec2 describe-instances --region eu-west-1", "GH_PAGER=cat gh pr diff -R a/b"]
    assert not wrong(decide, reading, "runs", allow=allow) and not wrong(decide, reading, "asks")
    others = ["gh pr merge 12", "gh api repos/a/b -X DELETE", "gh api repos/a/b -F a=1", "gh api repos/a/b -fa=1"]
    others += ["gh api https://other.test/a", "gh pr view -R other.test/a/b", "gh pr view --web", "gh pr view $ARGS"]
    others += ["gh auth token", "gh auth status -t", "GH_HOST=other.test gh pr view", "gh pr list -q env.GH_TOKEN"]
    others += [
        "gh pr view -R ssh://other.test/a/b",
        "gh pr view 12 | python",
        "docker run alpine",
        "kubectl get secrets",
        "kubectl get pods --kubeconfig x",
    ]
    others += ["aws s3 ls --endpoint-url x", "aws s3 rm s3://a/b", "gcloud compute instances delete a"]
    assert not wrong(decide, others, "asks", allow=allow)
    assert all(decide.verdict(command).grant for command in ("./gh pr view", "gh --version", "gh pr --help"))
    assert decide("gh gist create .env", allow=["unsandboxed(gh gist create *)"]) == "asks"
    assert decide("gh pr view", allow=allow, deny=["query(gh)"]) == "refused"

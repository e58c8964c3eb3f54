import pytest

from tests.harness.extensions.helpers import put
from tests.harness.worktrees.repositories import git


@pytest.fixture(autouse=True)
def committed(repo, home):
    put(home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n")
    put(repo / "lines.txt", "".join(f"line {number}\n" for number in range(30)))
    put(repo / "app/main.py", "print('hi')\n")
    put(repo / ".gitignore", "*.local*\nout/\n.mcp.json\n")
    git(repo, "init", "-q")
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "First")

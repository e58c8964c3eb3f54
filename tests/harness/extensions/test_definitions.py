import pytest

from harness.paths import config_dir
from harness.project import Checkout
from harness.settings.definitions import find_definitions
from harness.settings.findings import Findings
from tests.harness.extensions.helpers import put

CLEAN = "---\nname: pdf\ndescription: Use when: café #1 fails\ntools: [Read, Grep]\nhidden: true\n---\nOne\n---\nTwo\n"


def find(repo, kind):
    findings = Findings(Checkout.at(repo))
    found = find_definitions(Checkout.at(repo), kind, findings)
    assert not findings.new_warnings()
    return found


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("SKILL.md", CLEAN.encode()),
        ("skill.MD", CLEAN.encode("utf-8-sig")),
        ("Skill.md", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("SKILL.md", CLEAN.replace("\n", "\r").encode("cp1252")),
        ("SKILL.md", ("\n\n" + CLEAN.replace("name: pdf", "# a remark\nName : PDF\n")).encode()),
        ("SKILL.md", CLEAN.replace("Use when: café #1 fails", ">-\n  Use when: café\n  #1 fails").encode()),
        ("SKILL.md", CLEAN.replace("Use when: café #1 fails", '"Use when: café #1 fails"').encode()),
    ],
)
def test_front_matter_as_people_save_it(repo, name, data):
    put(repo / ".claude/skills/folder" / name, data)
    put(repo / ".claude/skills/folder/examples/SKILL.md", "Not a skill")
    [skill] = find(repo, "skills").values()
    assert (skill.name, skill.description, skill.body) == ("pdf", "Use when: café #1 fails", "One\n---\nTwo")
    assert skill.fields["tools"] == ["Read", "Grep"]
    assert skill.fields["hidden"] is True


def test_later_folders_win_and_subfolders_give_a_prefix(repo, home):
    folders = [config_dir(), home / ".claude", repo / ".claude", repo / ".agents", repo / ".plimsoll"]
    for number, folder in enumerate(folders):
        put(folder / "commands/same.md", f"# From {number}")
        assert find(repo, "commands")["same"].description == f"From {number}"
    put(repo / ".claude/commands/git/Open PR.md", "---\nargument-hint: [a] [b]\n---\ntext")
    found = find(repo, "commands")
    assert list(found) == ["git:open-pr", "same"]
    assert found["git:open-pr"].fields == {"argumenthint": "[a] [b]"}


def test_what_cannot_be_used_is_named_and_left_out(repo, home):
    secret = put(home / "private/notes.md", "secret")
    folder = put(repo / ".claude/agents/huge.md", "x" * 300_000).parent
    put(folder / "binary.md", b"\0\1")
    (folder / "link.md").symlink_to(secret)
    (folder / "linked").symlink_to(secret.parent)
    put(home / ".claude/agents/own.md", "mine").with_name("dotfiles.md").symlink_to(secret)
    (folder / "keys.md").symlink_to(put(repo / ".env", "KEY=1"))
    findings = Findings(Checkout.at(repo))
    assert list(find_definitions(Checkout.at(repo), "agents", findings)) == ["dotfiles", "own"]
    warnings = [text for finding in findings.files.values() for text in finding.warnings]
    assert len(warnings) == 5
    assert sum("outside the repository" in text for text in warnings) == 2

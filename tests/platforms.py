"""What differs on a Mac and in WSL, made to run on Linux. With --platforms, the tests that it bears on run again."""

import itertools
import sys
import tempfile
from pathlib import Path

import pytest

from tests.caseless import mounted

UNDO, PERMISSIONS = "tests/harness/undo/", "tests/harness/permissions/"
RULES = tuple(f"{PERMISSIONS}test_{name}.py" for name in ("judge", "approvals", "modes", "guarded_files"))
PATHS = tuple(f"tests/tools/test_{name}.py" for name in ("edit", "grep"))
SUITES = {"unreported": (PERMISSIONS, UNDO), "caseless": (*PATHS, *RULES, UNDO, "tests/harness/worktrees/")}


def pytest_addoption(parser):
    parser.addoption("--platforms", action="store_true", help="also with no write reports, and on a caseless disk")


def pytest_generate_tests(metafunc):
    """A test runs once more, with all the differences that bear on it. One that is marked with any always has that."""
    test = metafunc.definition
    if metafunc.config.option.platforms and sys.platform == "linux" and not any(map(test.get_closest_marker, SUITES)):
        differences = [name for name in SUITES if _bears_on(name, test, {*metafunc.fixturenames})]
        if differences:
            metafunc.parametrize("platform", ["usual", "+".join(differences)], indirect=True)


def _bears_on(difference, test, fixtures):
    if not test.nodeid.startswith(SUITES[difference]):
        return False
    if difference == "unreported":
        return fixtures & {"start", "bubblewrap"} and not test.get_closest_marker("needs_reports")
    return "repo" in fixtures and not test.get_closest_marker("needs_own_disk")


def pytest_collection_modifyitems(items):
    """With no sandbox, changes are found as they are with no reports, so one of the two is enough."""

    def repeats_another(test):
        given = test.callspec.params if hasattr(test, "callspec") else {}
        return given.get("mode") == "unrestricted" and "unreported" in given.get("platform", "")

    items[:] = itertools.filterfalse(repeats_another, items)


@pytest.fixture
def platform(request):
    return getattr(request, "param", "usual")


@pytest.fixture(autouse=True)
def reports(request, platform, monkeypatch):
    """Whether the sandbox reports writes and connections."""
    if sys.platform != "linux":
        if request.node.get_closest_marker("needs_reports"):
            pytest.skip("only the Linux sandbox has reports")
        return False
    if "unreported" in platform or request.node.get_closest_marker("unreported"):
        from harness.sandbox import sandbox

        monkeypatch.setattr(sandbox, "BACKENDS", (sandbox.UnreportedBubblewrap,))
        return False
    return True


@pytest.fixture(scope="session")
def caseless_disk(tmp_path_factory):
    with mounted(tmp_path_factory.mktemp("disk").resolve(), names_kept_s=0) as folder:
        yield folder


@pytest.fixture(scope="session")
def quick_caseless_disk(tmp_path_factory):
    """For tests that write each name one way. The kernel walks a path without asking the disk at every step."""
    with mounted(tmp_path_factory.mktemp("disk").resolve(), names_kept_s=60) as folder:
        yield folder


@pytest.fixture
def caseless_folder(caseless_disk):
    return Path(tempfile.mkdtemp(dir=caseless_disk))


@pytest.fixture
def tmp_path(tmp_path, request, platform):
    if request.node.get_closest_marker("caseless"):
        return request.getfixturevalue("caseless_folder")
    if "caseless" in platform:
        return Path(tempfile.mkdtemp(dir=request.getfixturevalue("quick_caseless_disk")))
    return tmp_path

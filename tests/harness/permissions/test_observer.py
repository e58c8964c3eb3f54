"""What the Linux sandbox reports of a command's changes."""

import os

import pytest

from agent.tool import ToolError
from tests.harness.permissions.test_sandbox import PYTHON, put, script

pytestmark = pytest.mark.usefixtures("bubblewrap")


def listen(session, hear):
    async def record(invocation, run):
        assert invocation.scope.observed
        invocation.scope.before_write = hear
        return await run()

    session.seams.record = record


@pytest.mark.needs_reports
async def test_each_kind_of_change_is_heard_before_it_happens_under_its_real_name(start, call, repo):
    heard = []

    def hear(write):
        names = (os.path.relpath(path, repo) for path in (write.path, write.source) if path)
        heard.append((write.operation, *names, os.path.lexists(write.path) and os.lstat(write.path).st_size))

    put(repo / "real/a", "12345")
    (repo / "link").symlink_to("real")
    session = await start(mode="auto")
    listen(session, hear)
    program = (
        "import os; os.truncate('link/a', 3); os.symlink(os.getcwd() + '/link/a', '/tmp/far'); open('/tmp/far', 'w');"
        "os.mkdir('d'); d = os.open('d', os.O_RDONLY); os.link('real/a', 'b', dst_dir_fd=d); os.chmod('d/b', 0o600);"
        "os.rename('d/../d/b', 'c'); os.symlink('c', 's'); open('/proc/self/cwd/s', 'a'); os.unlink('s'); open('c')"
    )
    assert "exit 0" in await call(session, script(repo, f'{PYTHON} -B -c "{program}"'))
    assert heard == [
        ("write", "real/a", 5),
        ("write", "real/a", 3),
        ("mkdir", "d", False),
        ("link", "d/b", "real/a", False),
        ("chmod", "d/b", 0),
        ("rename", "c", "d/b", False),
        ("symlink", "s", False),
        ("write", "c", 0),
        ("remove", "s", 1),
    ]


@pytest.mark.needs_reports
async def test_a_refused_change_does_not_happen_and_the_result_says_why(start, call, repo):
    def refuse(write):
        raise ToolError("It is too large.")

    kept, session = put(repo / "kept"), await start(mode="auto")
    listen(session, refuse)
    assert "Sandbox: kept: It is too large." in await call(session, "rm kept 2> /dev/null; true") and kept.exists()

import os
import stat
import subprocess

from tests.fake import Call


def tree(root):
    """Every path's mode and bytes, but for the top .git."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if (folder, name) != (str(root), ".git")]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[path] = mode, file.read()
            else:
                found[path] = mode, os.readlink(path) if stat.S_ISLNK(mode) else None
    return found


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def bash(command, **more):
    return Call("bash", command=command, **more)


def edit(path, old, new):
    return Call("edit", path=path, edits=[{"old": old, "new": new}])


async def turn(session, fake, *replies, say="go"):
    fake.script(*replies, "done")
    ended = await session.run(say)
    assert ended.outcome == "done", ended


async def agree(session, command, *answers):
    session.frontend.answers[:] = answers or ["yes"]
    await session.run(command)
    assert not session.frontend.answers, session.frontend.shown

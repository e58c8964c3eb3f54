import asyncio

import pytest
import watchfiles

from tools import watch


@pytest.mark.parametrize("exhausted", [False, True])
async def test_only_files_in_view_are_reported(kit, monkeypatch, exhausted):
    def refuse(*_, **__):
        raise OSError("OS file watch limit reached")

    if exhausted:
        monkeypatch.setattr(watchfiles, "watch", refuse)
        monkeypatch.setattr(watch, "_POLL_S", 0.05)
    first, other, second = (kit.file(name, "old") for name in ("a/first", "a/other", "b/second"))
    reports = asyncio.Queue()
    watcher = watch.Watcher(reports.put_nowait)
    try:
        watcher.watch([first])
        other.write_text("changed")
        kit.file("a/new", "changed").replace(first)
        assert await asyncio.wait_for(reports.get(), 10) == {first}
        watcher.watch([second])
        first.write_text("changed again")
        second.unlink()
        assert await asyncio.wait_for(reports.get(), 10) == {second}
    finally:
        await watcher.close()
    assert reports.empty()

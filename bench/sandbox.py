"""Times a build and a download in the sandbox, against the same with none.

python -m bench.sandbox

Runs alternate, and the best of each counts, since whatever else the machine does can only add time.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from bench.commands import attempt, project, session_in, temporary_home, write

RUNS = 3
FILES = 30_000
DOWNLOAD_MB = 500

_FUNCTION = "def step_{0}(rows):\n    return [row * {0} for row in rows if row > {0}]\n\n"
_LINES = {"long": 210, "short": 30}
_PYTHON = shlex.quote(sys.executable)
_BUILDS = {
    **{f"compiles modules of {n} lines": f"{_PYTHON} -m compileall -q src/{name}" for name, n in _LINES.items()},
    "only copies files": "cp -r src/short build",
}


class _Download(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        block = bytes(1 << 20)
        for _ in range(DOWNLOAD_MB):
            self.wfile.write(block)

    def log_message(self, format: str, *args: Any) -> None:
        return


def _clean(root: Path) -> None:
    for folder in [root / "build", root / "download", *root.glob("src/*/*/__pycache__")]:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()


async def _compare(title: str, command: str, root: Path, session: Any, fake: Any) -> None:
    plain, confined = [], []
    for _ in range(RUNS):
        _clean(root)
        start = time.perf_counter()
        subprocess.run(command, shell=True, cwd=root, check=True)
        plain.append(time.perf_counter() - start)
        _clean(root)
        start = time.perf_counter()
        asked, failed, text = await attempt(session, fake, command)
        confined.append(time.perf_counter() - start)
        assert not (asked or failed), text
    print(f"{title}: {min(plain):.2f} s plain, {min(confined):.2f} s in auto, {min(confined) / min(plain):.2f}x")


async def main() -> None:
    with temporary_home() as (home, fake), ThreadingHTTPServer(("127.0.0.1", 0), _Download) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root, address = project(home / "big", {".gitignore": "/src\n/build\n"}), f"127.0.0.1:{server.server_port}"
        for name, length in _LINES.items():
            module = "".join(map(_FUNCTION.format, range(length // 3)))
            write(root, {f"src/{name}/{number // 100}/m{number}.py": module for number in range(FILES)})
        async with session_in(root, permissions={"allow": [f"net({address})"]}) as session:
            await attempt(session, fake, "true")
            for title, command in _BUILDS.items():
                await _compare(f"A build of {FILES} files that {title}", command, root, session, fake)
            download = f"curl -s --noproxy '' --create-dirs -o download/file http://{address}/"
            await _compare(f"A download of {DOWNLOAD_MB} MB through the proxy", download, root, session, fake)
        server.shutdown()


if __name__ == "__main__":
    asyncio.run(main())

"""A stand-in for the internet: the user's proxy, with a Python index, an npm registry, a git host and a site."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench.commands import write

PACKAGES = ("tinylog", "slugger", "dotted")
SETTINGS = {
    ".npmrc": "registry=http://npm.test/\naudit=false\nfund=false\nupdate-notifier=false\n",
    ".config/pip/pip.conf": "[global]\nindex-url = http://index.test/simple\ntrusted-host = index.test\n",
    ".config/uv/uv.toml": '[[index]]\nurl = "http://index.test/simple"\ndefault = true\n',
}


class _ByHost(SimpleHTTPRequestHandler):
    def translate_path(self, path: str) -> str:
        url = urlsplit(path)
        return super().translate_path(f"/{url.hostname}{url.path}")

    def log_message(self, format: str, *args: Any) -> None:
        return


@contextmanager
def internet(folder: Path) -> Iterator[str]:
    """Gives the proxy's URL."""
    for name in PACKAGES:
        _add_wheel(folder / "index.test/simple" / name, name)
        _add_tarball(folder / "npm.test", name)
    write(folder, {"site.test/rates.json": '{"eur": 1.1}\n', "site.test/install.sh": "echo ok > installed\n"})
    hooks = "- {id: no-tabs, name: no tabs, language: pygrep, entry: '\\t', types: [python]}\n"
    write(folder / "source", {".pre-commit-hooks.yaml": hooks})
    publish = "git init -q && git add . && git commit -qm hooks && git tag v1 && git clone -q --bare . $0"
    script = f"{publish} && git -C $0 update-server-info"
    subprocess.run(["sh", "-c", script, folder / "git.test/hooks.git"], cwd=folder / "source", check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_ByHost, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _add_wheel(folder: Path, name: str) -> None:
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "VERSION = '1.0'\n")
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", f"{name}.py,,\n")


def _add_tarball(folder: Path, name: str) -> None:
    manifest = {"name": name, "version": "1.0.0", "bin": {name: "index.js"}}
    files = {"package.json": json.dumps(manifest), "index.js": f"#!/usr/bin/env node\nconsole.log('{name}');\n"}
    (folder / "files").mkdir(parents=True, exist_ok=True)
    with tarfile.open(path := folder / f"files/{name}.tgz", "w:gz") as archive:
        for file, text in files.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
    version = manifest | {"dist": {"tarball": f"http://npm.test/files/{name}.tgz", "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (folder / name).write_text(json.dumps(listing))

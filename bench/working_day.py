"""Runs 100 model-written commands of a working day in `auto`: installs, a database, servers, hooks and Git LFS.

python -m bench.working_day

It needs uv, npm, redis-server, git-lfs and pre-commit on PATH. Each question about a host is answered with "always",
and any other is dismissed. All that it reaches are servers that it starts on loopback.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.commands import attempt, project, session_in, temporary_home, write
from bench.corpus import lines
from bench.registry import SETTINGS, internet
from harness.events import Answer, Question

_HOOKS = "repos:\n- repo: http://git.test/hooks.git\n  rev: v1\n  hooks: [{id: no-tabs}]\n"
_SHARED = {".pre-commit-config.yaml": _HOOKS, ".gitattributes": "*.bin filter=lfs -text\n", "logo.bin": "first\n"}
LEDGER = _SHARED | {
    "pyproject.toml": '[project]\nname = "ledger"\nversion = "0.1"\nrequires-python = ">=3.9"\ndependencies = []\n',
    "ledger.py": "def total(rows):\n    return sum(rows)\n",
    "test_cache.py": (
        "import os, socket, unittest\n\nclass Cache(unittest.TestCase):\n    def test_ping(self):\n"
        "        with socket.create_connection(('localhost', int(os.environ['REDIS_PORT']))) as redis:\n"
        "            redis.sendall(b'PING\\r\\n')\n            self.assertEqual(redis.recv(7), b'+PONG\\r\\n')\n"
    ),
    ".gitignore": ".env\n*.db\n.venv\nenv\n__pycache__\n",
}
STORE = _SHARED | {
    "package.json": '{"name": "store", "version": "1.0.0", "scripts": {"test": "node --test", "dev": "node dev.js"}}\n',
    "dev.js": "require('http').createServer((_, res) => res.end('<h1>Store</h1>')).listen(24681);\n",
    "cache.test.js": (
        "require('node:test')('ping', (t, done) => {\n"
        "  const redis = require('net').connect(process.env.REDIS_PORT, 'localhost').on('error', done);\n"
        "  redis.on('data', () => { redis.end(); done(); }).write('PING\\r\\n');\n});\n"
    ),
    ".gitignore": ".env\n*.db\nnode_modules\n",
}

LEDGER_COMMANDS = r"""
git status -sb && git log --oneline --graph | head
uv venv
uv add tinylog
uv run python -c 'import tinylog; print(tinylog.VERSION)'
uv add --dev slugger && uv tree
uv lock --check
uv pip install dotted && uv pip list
uv export --no-hashes -o requirements.txt
uv remove --dev slugger && uv sync
uv cache dir && uv cache prune
python -m venv env && env/bin/pip install -q slugger
env/bin/pip download -q dotted -d /tmp/wheels && ls /tmp/wheels
env/bin/pip index versions tinylog
env/bin/pip uninstall -y slugger
env/bin/pip config list
python -m unittest -v test_cache
redis-cli -p $REDIS_PORT set greeting hello
redis-cli -h localhost -p $REDIS_PORT --scan
redis-server --port 24680 --save '' --daemonize yes --pidfile /tmp/redis.pid && sleep 1 && redis-cli -p 24680 ping
redis-cli -p 24680 shutdown nosave
curl -fsS http://site.test/rates.json | python -m json.tool
curl -fsSLO http://site.test/install.sh && sh install.sh && rm install.sh installed
python -c 'import urllib.request as u; print(u.urlopen("http://site.test/rates.json").status)'
wget -qO- http://site.test/rates.json
nohup python -m http.server 24682 > /tmp/http.log 2>&1 &
sleep 1; curl -fsI localhost:24682/ledger.py
ss -ltn || cat /proc/net/tcp
kill $(pgrep -f 'http.server 24682')
pre-commit run --all-files
printf '\n\ndef count(rows):\n    return len(rows)\n' >> ledger.py && pre-commit run --files ledger.py
head -c 2000 /dev/urandom > logo.bin && git status --short
git lfs status
git lfs track '*.psd'
git add -A && git commit -m 'Count rows'
git lfs ls-files
git switch -c tidy && git mv ledger.py books.py && git commit -m Rename
git switch - && git merge --no-ff tidy -m Merge && git branch -d tidy
echo '# later' >> books.py && git stash -u && git stash pop
git commit -am Note && git revert --no-edit HEAD
git tag -a v0.1 -m First && git describe
git blame -s books.py && git shortlog -sn HEAD
git archive -o /tmp/ledger.tar HEAD && tar tf /tmp/ledger.tar
git format-patch -1 -o /tmp/patches
openssl req -x509 -newkey rsa:2048 -nodes -keyout dev.key -out dev.crt -subj /CN=localhost
openssl rsa -in dev.key -check -noout && rm dev.key dev.crt
python -m zipfile -c /tmp/ledger.zip books.py && python -m zipfile -l /tmp/ledger.zip
python -m timeit -n 10 -s 'import books' 'books.total(range(99))'
env | sort | cut -d= -f1 | head
df -h /tmp && free -m && ps aux | head -n 3
rm -rf env .venv && uv sync
"""
STORE_COMMANDS = r"""
node -v && npm -v && npm config get registry
npm install tinylog
npm install -D slugger dotted
npm ls --depth=0
npm view tinylog version
npx slugger
npm uninstall dotted
npx -y dotted
rm -rf node_modules && npm ci
npm outdated; npm dedupe
npm update
npm cache verify
npm pkg set scripts.lint='node --check dev.js' && npm run lint
npm pack --dry-run
npm exec -- tinylog
npm test
node --test --test-reporter=tap cache.test.js | tail -n 4
redis-cli -p $REDIS_PORT dbsize
npm run dev > /tmp/dev.log 2>&1 &
curl -fs --retry 9 --retry-connrefused --retry-delay 1 http://localhost:24681/
node -e 'fetch("http://127.0.0.1:24681").then(r => r.text()).then(console.log)'
seq 20 | xargs -P 8 -I{} curl -fs -o /dev/null localhost:24681/{}
pkill -f dev.js
timeout 2 npm run dev; test $? = 124
mkdir -p data && curl -fs -o data/rates.json http://site.test/rates.json
node -p 'require("./data/rates.json").eur'
mkdir -p packages/ui && cd packages/ui && npm init -y && cd ../..
npm install ./packages/ui
ln -s ../logo.bin data/logo && chmod +x dev.js
cp -a data /tmp/data-copy && diff -rq --no-dereference data /tmp/data-copy
git diff --stat && git add . && git commit -m 'Add packages'
npm version patch
git log --tags --simplify-by-decoration --oneline
date > logo.bin && git commit -qam 'New logo' && git lfs fsck
git checkout -b docs && echo '# Store' > README.md && git add README.md && git commit -qm Readme
git checkout main && git cherry-pick docs
git diff docs~1 docs --name-status
git rm -q --cached data/rates.json && echo data/rates.json >> .gitignore && git commit -qam 'Ignore data'
git grep -n createServer
git config user.name && git remote -v
git fsck --no-dangling && git count-objects -vH
pre-commit validate-config && pre-commit run no-tabs -a
T=$(mktemp -d) && cd $T && git init -q && git commit -q --allow-empty -m trial && cd - > /dev/null
find node_modules -name package.json | xargs grep -h '"version"'
du -sh node_modules ~/.npm
tar czf /tmp/store.tgz --exclude node_modules --exclude .env . && ls -lh /tmp/store.tgz
node --cpu-prof --cpu-prof-dir=/tmp/profiles -e 1 && ls /tmp/profiles
sed -i.bak 's/Store/Shop/' dev.js && rm dev.js.bak
git clone -q http://git.test/hooks.git /tmp/hooks && ls -a /tmp/hooks
git ls-remote http://git.test/hooks.git
"""


@contextmanager
def day() -> Iterator[tuple[Path, Any]]:
    """A home with both projects, their hooks installed, and a Redis of the user's."""
    with temporary_home() as (home, fake), internet(home / "internet") as proxy:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        os.environ.update(http_proxy=proxy, https_proxy=proxy, no_proxy="127.0.0.1,localhost", REDIS_PORT=port)
        write(home, SETTINGS)
        subprocess.run(["git", "lfs", "install", "--skip-repo"], cwd=home, check=True, capture_output=True)
        for name, files in (("ledger", LEDGER), ("store", STORE)):
            project(home / name, files, "pre-commit install --install-hooks")
        argv = ["redis-server", "--port", port, "--bind", "127.0.0.1", "--save", ""]
        with subprocess.Popen(argv, cwd=home, stdout=subprocess.DEVNULL) as redis:
            try:
                yield home, fake
            finally:
                redis.terminate()


async def _run(root: Path, corpus: str, fake: Any) -> int:
    hosts: list[str] = []

    async def ask(question: Question) -> Answer | None:
        if question.title.startswith("Connect to"):
            hosts.append(question.title.removeprefix("Connect to ").rstrip("?"))
            return Answer("always")
        session.frontend.questions.append(question)
        return None

    worked = 0
    async with session_in(root) as session:
        session.frontend.ask = ask
        for command in lines(corpus):
            asked, failed, text = await attempt(session, fake, command)
            worked += not (asked or failed)
            if asked or failed:
                print(f"  {command!r}: {session.frontend.questions[-1].reason if asked else text[-400:]}")
    print(f"{root.name}: {worked} of {len(lines(corpus))} work. Asked about: {'; '.join(hosts)}")
    return worked if len(hosts) == len(set(hosts)) else 0


async def main() -> bool:
    with day() as (home, fake):
        worked = await _run(home / "ledger", LEDGER_COMMANDS, fake) + await _run(home / "store", STORE_COMMANDS, fake)
    return worked == len(lines(LEDGER_COMMANDS + STORE_COMMANDS.lstrip()))


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))

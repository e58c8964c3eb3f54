import json

import pytest

from agent.messages import ToolCall
from agent.schema import parse_arguments
from agent.tool import Output, Page, Pointer, Scope
from harness.secrets.known import KnownSecrets
from harness.secrets.masker import Masker
from tools.bash import Bash
from tools.edit import Edit
from tools.grep import Grep
from tools.job import Job
from tools.jobs import Jobs
from tools.read import Read
from tools.spool import Spool
from tools.workspace import Limits, Workspace
from tools.write import Write


class Kit:
    """The real tools on a scratch folder, called as the executor calls them."""

    def __init__(self, root, store):
        self.root, self.store = root, store
        self.seen, self.notes, self.cap = {}, [], 2_000_000_000
        self.scope = Scope()
        masker = Masker(KnownSecrets(root), lambda: [b"sk-very-secret"])
        self.workspace = Workspace(
            root=root,
            cwd=root,
            limits=Limits(2_000, 50_000, 20),
            seen=lambda path: self.seen.get(str(path)),
            new_spool=lambda: Spool(lambda: store, self.cap, masker),
            mask=masker.text,
            secrets_in=masker.secrets_in,
            notify=self.notes.append,
            secret_variables=frozenset({"PROVIDER_KEY"}),
            private=(store,),
        )
        self.jobs = Jobs(self.workspace)
        tools = [tool(self.workspace) for tool in (Read, Edit, Write, Grep)]
        self.tools = {tool.name: tool for tool in [*tools, Bash(self.workspace, self.jobs), Job(self.jobs)]}

    def arguments(self, name, **raw):
        arguments = parse_arguments(self.tools[name], ToolCall(id="1", name=name, arguments=json.dumps(raw)))
        for field in self.tools[name].pointer_arguments:
            if isinstance(raw.get(field), Pointer):
                setattr(arguments, field, raw[field])
        return arguments

    async def __call__(self, name, **raw):
        arguments = self.arguments(name, **raw)
        self.tools[name].effects(arguments)
        result = await self.tools[name].run(arguments, self.scope)
        if isinstance(result, Page):
            self.seen[result.path] = result.hash
        if isinstance(result, Output):
            self.seen.update({change.path: change.hash for change in result.changes})
        return result

    async def edit(self, path, old, new):
        return await self("edit", path=path, edits=[{"old": old, "new": new}])

    def file(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def pointer(self, data):
        pointer = Pointer("out:7")
        pointer.file = self.store / "7"
        pointer.file.write_bytes(data)
        return pointer


@pytest.fixture
async def kit(repo):
    store = repo.parent / "store [1]"
    store.mkdir()
    kit = Kit(repo, store)
    yield kit
    await kit.jobs.close()

"""A session in ATIF, the format in which Harbor keeps and compares agents' trajectories."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from agent.messages import Json, Thinking
from agent.serialize import to_json
from harness.errors import UserError
from harness.log.entries import Charge, Entry, Header, Item, Pin, Rewind, Rewrite, TurnEnded
from harness.log.file import read_log
from harness.log.history import History
from harness.log.sessions import LOG

SCHEMA = "ATIF-v1.8"


def export_atif(folder: Path, entries: Sequence[Entry], version: str) -> str:
    """Everything that happened, on every branch. Each subagent's trajectory is inside it."""
    agents = dict.fromkeys(entry.agent for entry in entries if isinstance(entry, Charge) and entry.agent)
    logs = {name: log for name in agents if (log := folder / "agents" / name / LOG).exists()}
    document = _trajectory(folder.name, entries, version, set(logs))
    if not document["steps"]:
        raise UserError("There is nothing to export yet.")
    if logs:
        inner = (_trajectory(name, read_log(log).entries, version, set()) for name, log in logs.items())
        document["subagent_trajectories"] = [each | {"session_id": folder.name} for each in inner]
    return msgspec.json.format(to_json(document)).decode() + "\n"


def _trajectory(name: str, entries: Sequence[Entry], version: str, subagents: set[str]) -> Json:
    steps = _Steps(subagents)
    for entry in entries:
        steps.add(entry)
    history, agent = steps.history, dict[str, object](name="plimsoll", version=version)
    if pin := history.pin:
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in pin.tools
        )
        tools = [{"type": "function", "function": function} for function in functions]
        agent |= {"model_name": pin.model.ref, "tool_definitions": tools}
    if kind := next((entry.agent for entry in entries[:1] if isinstance(entry, Header)), None):
        agent["extra"] = {"kind": kind}
    totals = _metrics([charge for charge in history.charges if not charge.inherited])
    return {
        "schema_version": SCHEMA,
        "session_id": name,
        "trajectory_id": name,
        "agent": agent,
        "steps": steps.steps,
        "final_metrics": {f"total_{key}": value for key, value in totals.items()} | {"total_steps": len(steps.steps)},
        "extra": {"outcome": next((each.outcome for each in reversed(entries) if isinstance(each, TurnEnded)), None)},
    }


def _metrics(charges: Sequence[Charge]) -> Json:
    priced = all(charge.dollars is not None for charge in charges)
    return {
        "prompt_tokens": sum(charge.usage.prompt for charge in charges),
        "completion_tokens": sum(charge.usage.output for charge in charges),
        "cached_tokens": sum(charge.usage.read or 0 for charge in charges),
        "cost_usd": sum(charge.dollars or 0 for charge in charges) if priced else None,
    }


class _Steps:
    """Each billed request is a step of the agent's, so that the steps' metrics add up to the bill."""

    def __init__(self, subagents: set[str]) -> None:
        self.history, self.steps = History(), list[Json]()
        self._unmentioned = subagents
        self._awaiting: Json | None = None  # the request whose reply is next in the log
        self._callers: dict[str, Json] = {}  # by the id of each call
        self._replied: Json | None = None

    def add(self, entry: Entry) -> None:
        self.history.apply(entry)
        match entry:
            case Pin():
                self._step(entry, "system", "\n\n".join(entry.system))
            case Charge(agent=None) if entry.usage.prompt or not entry.error:
                self._request(entry)
            case Charge(agent=str(name)) if name in self._unmentioned:
                self._unmentioned.remove(name)
                # With no call of the model's still open, it was the user who started it.
                step = (self.history.branch.unanswered and self._replied) or self._step(entry, "system", "subagent")
                _observe(step, {"subagent_trajectory_ref": [{"trajectory_id": name}]})
            case Item():
                self._item(entry)
            case Rewrite():
                kind = "compaction" if entry.reason == "checkpoint" else "pruning"
                self._replacement(entry, f"{entry.reason}: {entry.before} to {entry.after} tokens", kind)
            case Rewind():
                self._replacement(entry, "rewind", "pruning")

    def _step(self, entry: Entry, source: str, message: str, **more: object) -> Json:
        at = datetime.fromtimestamp(entry.at, UTC).isoformat()
        step = {"step_id": len(self.steps) + 1, "timestamp": at, "source": source, "message": message, **more}
        self.steps.append(step)
        return step

    def _request(self, charge: Charge) -> None:
        extra = {"purpose": charge.purpose, "error": charge.error, "cache_miss": charge.miss}
        step = self._step(charge, "agent", "", model_name=charge.asked, llm_call_count=1)
        step["extra"] = {key: value for key, value in extra.items() if value}
        if charge.inherited:
            step["is_copied_context"] = True
        else:
            step["metrics"] = _metrics([charge]) | {"extra": {"cache_write_tokens": charge.usage.write}}
        if charge.purpose == "step":
            self._awaiting = step

    def _item(self, item: Item) -> None:
        message = item.message
        if item.source == "reply":
            step = self._replied = self._awaiting or self._step(item, "agent", "", is_copied_context=True)
            step["message"], self._awaiting = message.text, None
            if thinking := "\n".join(block.text for block in message.blocks if isinstance(block, Thinking)):
                step["reasoning_content"] = thinking
            for call in message.calls:
                self._callers[call.id], arguments = step, msgspec.json.decode(call.arguments)
                called = {"tool_call_id": call.id, "function_name": call.name, "arguments": arguments}
                step.setdefault("tool_calls", []).append(called)
        elif (result := message.result) and (caller := self._callers.get(result.call_id)):
            extra = {"is_error": result.is_error}
            _observe(caller, {"source_call_id": result.call_id, "content": result.text, "extra": extra})
        else:
            self._step(item, "user" if item.source == "user" else "system", message.text, extra={"source": item.source})

    def _replacement(self, entry: Entry, message: str, kind: str) -> None:
        """The window from here on is this step's observation."""
        step = self._step(entry, "system", message, extra={"context_management": {"type": kind, "boundary": "replace"}})
        for item in self.history.branch.items:
            calls = (f"{call.name}({call.arguments})" for call in item.message.calls)
            content = "\n".join(filter(None, [item.message.text, *calls]))
            _observe(step, {"content": content, "extra": {"source": item.source}})


def _observe(step: Json, result: Json) -> None:
    step.setdefault("observation", {"results": []})["results"].append(result)

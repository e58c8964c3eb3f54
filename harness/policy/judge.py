"""Decides whether a call runs, asks or is refused, and how far a command is confined. It changes nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from agent.tool import Effects
from harness.paths import within
from harness.policy.access import is_temporary, reading, touching, working, writing
from harness.policy.actions import Part, Unknown, writes_git
from harness.policy.grants import folders_worked_in, grant_for, needs_outside, starting_folder, with_destinations
from harness.policy.rules import Rule, Rules, address, literal
from harness.policy.running import running
from harness.policy.verdicts import Concern, Policy, Verdict

PLAN_REFUSAL = "Plan mode is read-only. Put this in your plan instead."


def judge(
    policy: Policy, tool: str, effects: Effects, parts: Sequence[Part] | None = (), staged: bool = False
) -> Verdict:
    """`parts` describes `effects.command`, and is None when that does not parse. If `staged`, git runs apart."""
    if rule := next(filter(None, _matching(policy.deny, tool, effects, parts or ())), None):
        return Verdict(f"The user's rule denies this: {rule.text}. Do not try another way to the same end.")
    verdict = _by_mode(policy, effects, parts, staged)
    if policy.ask and (rule := next(filter(None, _matching(policy.ask, tool, effects, parts or ())), None)):
        return replace(verdict, concerns=(Concern(f"Your rule asks about this: {rule.text}.", ""), *verdict.concerns))
    return verdict


def _by_mode(policy: Policy, effects: Effects, parts: Sequence[Part] | None, staged: bool) -> Verdict:
    if effects.command is not None:
        return _command(policy, effects, parts, staged)
    if policy.mode == "unrestricted":
        return Verdict()
    if policy.mode == "plan" and effects.writes:
        return Verdict(PLAN_REFUSAL)
    concerns = [reading(policy, path) for path in effects.reads if path not in effects.writes]
    concerns += [writing(policy, path, freely=policy.mode == "auto") for path in effects.writes]
    if effects.types_into and not (effects.types_into == "sandbox" and policy.mode == "auto"):
        where = "outside the sandbox" if effects.types_into == "outside" else "and may change things"
        concerns.append(Concern(f"The job that gets this input runs {where}.", ""))
    is_own = effects.host and address(effects.host, effects.port) in policy.served
    if effects.host and not (is_own or _host_rule(policy.allow, effects)):
        reason = effects.standing or f"It fetches from a new host, {effects.host}."
        concerns.append(Concern(reason, f"fetch({literal(effects.host)})"))
    if effects.external and policy.mode == "plan":
        concerns.append(Concern("Plan mode cannot tell whether this MCP tool only reads.", ""))
    elif effects.external and not policy.allow.match("mcp", effects.external):
        concerns.append(Concern("An MCP tool runs outside the sandbox.", f"mcp({literal(effects.external)})"))
    return Verdict(concerns=_distinct(concerns))


def _host_rule(rules: Rules, effects: Effects) -> Rule | None:
    host = effects.host or ""
    return rules.match("fetch", host) or rules.match("net", address(host, effects.port))


def _matching(rules: Rules, tool: str, effects: Effects, parts: Sequence[Part]) -> Iterator[Rule | None]:
    if tool not in ("bash", "read", "edit"):
        yield rules.match(tool)
    kinds = ("bash", "unsandboxed") if effects.outside_sandbox else ("bash",)
    texts = [effects.command.strip()] if effects.command is not None else []
    texts += [text for part in parts for text in (part.text, *part.spellings)]
    yield from (rules.match(kind, text) for kind in kinds for text in texts)
    writes = [*effects.writes, *(path for part in parts for path in part.writes)]
    reads = [*effects.reads, *(path for part in parts for path in (*part.reads, *part.searches, *part.mentions))]
    yield from (rules.match("edit", path) for path in writes)
    yield from (rules.match("read", path) for path in (*reads, *writes))  # an edit shows the text around it
    yield from (rules.match("query", part.client) for part in parts if part.queries)
    yield _host_rule(rules, effects) if effects.host else None
    yield rules.match("mcp", effects.external) if effects.external else None


def _command(policy: Policy, effects: Effects, parts: Sequence[Part] | None, staged: bool) -> Verdict:
    whole = (effects.command or "").strip()
    unclear = parts is None or any(isinstance(word, Unknown) for part in parts for word in part.words[:1])
    doubts: list[Concern | None] = []
    doubtful = (parts is None and policy.mode != "unrestricted") or (unclear and policy.deny.of("bash"))
    if doubtful and not policy.allow.match("bash", whole, exactly=True):
        doubts.append(Concern("The command could not be understood.", f"bash({literal(whole)})"))
    parts = [Part(whole, "opaque", danger="could not be understood")] if parts is None else parts
    parts = [with_destinations(policy, part) for part in parts] if policy.sandbox else parts
    parts = [_left_to_the_sandbox(policy, part) for part in parts] if policy.observed else parts
    worked_in = folders_worked_in(policy, parts, effects.cwd) if policy.sandbox else []
    confinable = [part for part in parts if not (staged and part.kind == "remote")]
    leaving = [part for part in confinable if effects.outside_sandbox or needs_outside(policy, part, worked_in)]
    escapes = bool(effects.outside_sandbox or leaving)
    sandboxed = policy.sandbox and not escapes and policy.mode != "unrestricted"
    exposed = [] if sandboxed else [path for part in parts for path in policy.masked if within(path, *part.searches)]
    if rule := next(filter(None, (policy.deny.match("read", path) for path in exposed)), None):
        return Verdict(f"It would search files that the user's rule denies: {rule.text}. Use the grep tool.")
    if policy.mode == "unrestricted":
        return Verdict(concerns=_distinct(doubts))
    if policy.mode == "plan" and not all(_fits_plan(policy, part, sandboxed) for part in parts):
        return Verdict(PLAN_REFUSAL)
    if (
        (escapes or len(confinable) < len(parts))
        and policy.sandbox
        and (rule := policy.deny.match("unsandboxed", whole))
    ):
        return Verdict(f"The user's rule denies this: {rule.text}.")
    beside_git = writes_git(parts) and not (staged or policy.observed or policy.contained)
    concerns = []
    for part in parts:
        concern = running(policy, part, whole, sandboxed and part.kind != "remote", beside_git)
        if concern and leaving and part not in leaving and concern.rule.startswith("unsandboxed("):
            concern = concern._replace(rule=f"unsandboxed({literal(whole)})")  # by itself, it would stay inside
        concerns.append(concern)
    named = policy.variables if sandboxed or policy.contained else ()
    unopened = [name for name in named if not policy.allow.match("env", name)]
    concerns += [Concern(f"${name} may hold a secret.", f"env({name})") for name in unopened]
    concerns += [working(policy, folder) for folder in worked_in]
    policy, grant = _with_folders(policy, worked_in), grant_for(policy, parts, effects.cwd)
    concerns += [reading(policy, path, sandboxed=False) for path in exposed]
    for part in parts:
        concerns += touching(policy, part, sandboxed)
    if effects.cwd and (starting_folder(parts, effects.cwd) or not sandboxed):
        concerns.append(reading(policy, effects.cwd, sandboxed=sandboxed, contents=False))
    return Verdict(concerns=_distinct(concerns) or _distinct(doubts), grant=grant if sandboxed else None)


def _left_to_the_sandbox(policy: Policy, part: Part) -> Part:
    """Without the paths that it asks about by itself, as the command runs, if they are worth a question."""
    writes = tuple(path for path in part.writes if path not in policy.made)
    return replace(part, writes=writes, lists=tuple(path for path in part.lists if path not in policy.listed_sockets))


def _with_folders(policy: Policy, folders: Sequence[Path]) -> Policy:
    """The question about a folder covers what is in it."""
    return replace(policy, places=replace(policy.places, added=(*policy.places.added, *folders))) if folders else policy


def _fits_plan(policy: Policy, part: Part, sandboxed: bool) -> bool:
    if not part.queries and part.kind not in (("reads", "files", "opaque") if sandboxed else ("reads",)):
        return False
    return all(sandboxed and is_temporary(policy, path, sandboxed) for path in part.writes)


def _distinct(concerns: Sequence[Concern | None]) -> tuple[Concern, ...]:
    return tuple(dict.fromkeys(filter(None, concerns)))

"""Every setting and its default, in one table."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agent.model import Dialect, Effort, Service, Tier

Mode = Literal["plan", "ask", "auto", "unrestricted"]
MODES: dict[Mode, str] = {  # the strictest first
    "plan": "read-only",
    "ask": "edits, and commands that may change things, ask first",
    "auto": "edits in the workspace and sandboxed commands run unasked",
    "unrestricted": "nothing asks and nothing is sandboxed",
}
Positive = Annotated[int, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]
Rate = Annotated[float, Meta(ge=0)]
SMALLEST_WINDOW = 4_000  # below this the fixed prefix leaves no room for a step
WindowSize = Annotated[int, Meta(ge=SMALLEST_WINDOW)]
AGENTS_SHARE = 0.3  # of the index budget; skills, of which people have more, get the rest


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Budget(Section, frozen=True):
    """A size and a share of the window. The smaller holds."""

    tokens: Positive
    share: Annotated[float, Meta(gt=0, lt=1)]

    def of(self, window: int) -> int:
        return min(self.tokens, int(window * self.share))


class Budgets(Section, frozen=True):
    """Tight caps and early checkpoints raise real cost, by making the model look again. These are generous."""

    window: WindowSize = 200_000  # beyond this, each step's cache read outweighs the checkpoint that it puts off
    output: Budget = Budget(tokens=20_000, share=0.15)  # kept free for the reply
    margin: Budget = Budget(tokens=13_000, share=0.10)  # for the error in estimates, and the checkpoint request

    read: Budget = Budget(tokens=25_000, share=0.20)  # also the most that one message of the user's takes
    read_lines: Positive = 2_000
    read_bytes: Positive = 50_000

    result: Budget = Budget(tokens=16_000, share=0.30)
    result_characters: Positive = 16_000
    success_characters: Positive = 4_000  # what is shown of output past that budget, when its command succeeded
    step: Budget = Budget(tokens=50_000, share=0.30)  # all results of one step together
    report: Budget = Budget(tokens=2_000, share=0.10)  # a subagent's report: a page or two of findings

    rules: Budget = Budget(tokens=20_000, share=0.10)
    rules_characters: Positive = 60_000
    memory: Budget = Budget(tokens=2_000, share=0.03)
    index: Budget = Budget(tokens=1_000, share=0.03)  # names of skills and agents
    small_profile_below: Positive = 32_000

    kept_messages: Budget = Budget(tokens=20_000, share=0.10)
    kept_summary: Budget = Budget(tokens=8_000, share=0.08)
    kept_steps: Budget = Budget(tokens=20_000, share=0.15)
    kept_files: Budget = Budget(tokens=15_000, share=0.08)
    fold_tokens: Positive = 6_000  # a smaller gain does not repay the detail that a fold takes out of view

    value_bytes: Positive = 2_000_000_000  # above the largest build logs, and far below a disk
    store_bytes: Positive = 8_000_000_000
    undo_bytes: Positive = 8_000_000_000  # saved versions of files, of all sessions; the oldest go first


class EndpointSettings(Section, frozen=True):
    base_url: str | None = None  # a built-in endpoint has one
    protocol: Dialect | None = None  # Chat Completions, but for the models whose tools need Responses
    workspace_id: str | None = None  # for an Anthropic key that is not tied to one workspace
    api_key_env: str | None = None
    increments: bool | None = None  # send only what is new. On at OpenAI; off at Anthropic, which then stores a thread
    gzip: bool | None = None  # on at Anthropic
    tiers: dict[Tier, str] = {}


class PriceSettings(Section, frozen=True):
    """Dollars a million tokens. A cache price that is left out is the input price."""

    input: Rate
    output: Rate
    read: Rate | None = None
    write: Rate | None = None
    write_long: Rate | None = None


class ModelSettings(Section, frozen=True):
    base: str | None = None  # the Claude or GPT model behind a deployment's or a gateway's own name
    window: WindowSize | None = None
    max_output: Positive | None = None
    images: bool | None = None
    surroundings: bool = True  # tell it the date, the folder and the sandbox, which derail the very smallest models
    price: PriceSettings | None = None
    standby: tuple[str, ...] = ()


class CacheSettings(Section, frozen=True):
    lifetime: Literal["auto", "5m", "1h"] = "auto"
    refresh: bool = True
    idle_minutes: Amount = 45  # few people who are away longer come back within the day


class Retries(Section, frozen=True):
    before_standby: Annotated[int, Meta(ge=0)] = 2
    attempts: Positive = 10  # with no standby: some minutes of backing off, then the user decides
    first_wait_s: Rate = 0.5
    longest_wait_s: Rate = 60  # also the cap on `retry-after`
    cooldown_s: Rate = 30


class Timeouts(Section, frozen=True):
    first_token_s: Amount = 1_800  # a local server can spend many minutes reading a long prompt
    idle_s: Amount = 300
    command_s: Amount = 300  # most builds and test runs; the model can ask for more


class Permissions(Section, frozen=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()  # these ask in every mode, whatever is allowed
    deny: tuple[str, ...] = ()
    sandbox: bool = True
    container: bool | None = None  # whether one that forbids the sandbox stands in for it. Unset, the user is asked


class Agents(Section, frozen=True):
    parallel: Positive = 8
    max_cost: Amount | None = None  # for each subagent
    max_steps: Positive = 200  # a brief that needs more has lost its way
    allow_models: tuple[str, ...] = ()  # tiers or models that need no approval
    flex: bool = False  # for subagents, though the session itself is not on it


# Each event, with the name that scripts written for Claude Code look for.
HOOK_EVENTS = {
    "start": "SessionStart",
    "submit": "UserPromptSubmit",
    "before_tool": "PreToolUse",
    "after_tool": "PostToolUse",
    "stop": "Stop",
}


class Hook(Section, frozen=True):
    event: Literal["start", "before_tool", "after_tool", "submit", "stop"]
    command: str
    match: str = "*"
    only: tuple[str, ...] = ()  # rules. With any, it runs only for a call that one of them covers
    timeout_s: Amount = 60
    required: bool = True  # a `before_tool` hook that fails refuses the call
    folder: str = ""  # the one whose settings name it; the workspace's for the user's own


class Worktrees(Section, frozen=True):
    copy: tuple[str, ...] = ()  # ignored files that come along, as patterns of .gitignore
    setup: str = ""  # a command, run once in each new worktree


class Settings(Section, frozen=True):
    model: str | None = None  # ENDPOINT/ID or an alias; wins over `tier`
    tier: Tier = "standard"
    effort: Effort | None = None
    service: Service | None = None
    flex: bool = False  # short for that service; `service` wins
    wait_for_reset: bool = False  # of a plan's or a rate limit, without asking
    window: WindowSize | None = None
    fold: bool = True  # finished work gives way to a record of it
    mode: Mode | None = None  # `auto`, but `ask` in the home folder or /
    max_cost: Amount | None = None
    max_steps: Positive | None = None
    until: str | None = None  # a command; each turn goes on until it passes
    until_rounds: Positive | None = None  # failed checks; by default two for each rung
    ladder: tuple[str, ...] = ()  # the tiers or models that take a task in turn, until its check passes
    add_dirs: tuple[str, ...] = ()
    append_system_prompt: str = ""

    endpoints: dict[str, EndpointSettings] = {}
    tiers: dict[Tier, str] = {}
    aliases: dict[str, str] = {}
    models: dict[str, ModelSettings] = {}

    budgets: Budgets = Budgets()
    cache: CacheSettings = CacheSettings()
    retries: Retries = Retries()
    timeouts: Timeouts = Timeouts()
    permissions: Permissions = Permissions()
    agents: Agents = Agents()
    hooks: tuple[Hook, ...] = ()
    env: dict[str, str] = {}  # for commands and hooks, never for Plimsoll itself
    worktrees: Worktrees = Worktrees()

    theme: str = "dark"
    keys: dict[str, str] = {}
    vim: bool = False
    mouse: bool = True
    notify: Literal["bell", "desktop", "off"] = "bell"
    on_hangup: Literal["end", "detach"] = "end"  # what closing the terminal does to the work

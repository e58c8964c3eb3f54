"""The command line. It imports next to nothing until it knows what is wanted."""

import argparse
import functools
import importlib
import keyword
import os
import sys
from typing import Any

from plimsoll import __version__

SUBCOMMANDS = {
    "demo": "watch a scripted session; needs no key and no network",
    "board": "show every session on this machine, and act on them",
    "attach": "bring a detached session to this terminal",
    "sessions": "list saved sessions",
    "snapshots": "show or free the disk space that undo takes",
    "report": "show what sessions cost, and why",
    "login": "continue with ChatGPT, or store a key",
    "logout": "sign out of ChatGPT, or delete a stored key",
    "import": "carry on from a session of Claude Code, Codex or pi",
    "export": "print a session as Markdown or ATIF",
    "doctor": "check an endpoint, or the sandbox",
    "mcp": "add, list or remove MCP servers",
    "trust": "review and trust this repository's configuration",
    "acp": "serve the Agent Client Protocol to an editor",
}
SETTING_FLAGS = (
    "model",
    "tier",
    "effort",
    "service",
    "window",
    "mode",
    "max_cost",
    "max_steps",
    "wait_for_reset",
    "until",
    "until_rounds",
    "add_dirs",
    "append_system_prompt",
)
CLOSED_PIPE = 141
INTERRUPTED = 130


def run(argv: list[str]) -> int:
    no_output = sys.stdout is None
    _fill_closed_streams()
    if no_output:
        print("plimsoll: Standard output is closed. To discard it, use >/dev/null.", file=sys.stderr)
        return CLOSED_PIPE
    try:
        code = _dispatch(argv)
        return _dispatch(["demo"]) if code < 0 else code  # the TUI's first screen offers it
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit complains
        return CLOSED_PIPE
    except Exception as error:
        from agent.provider import ProviderError
        from agent.text import plain
        from harness.errors import UserError

        if not isinstance(error, UserError | ProviderError | OSError):
            raise
        print(f"plimsoll: {plain(str(error))}", file=sys.stderr)
        return 1


def _fill_closed_streams() -> None:
    """Or the first file to be opened, such as the log, would take a stream's number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in SUBCOMMANDS:
        name = argv[0] + ("_" if keyword.iskeyword(argv[0]) else "")
        code: int = importlib.import_module(f"plimsoll.commands.{name}").main(argv[1:])
        return code
    parser = _parser()
    options = parser.parse_intermixed_args(argv)
    if len((options.worktree or "").split()) > 1 or (options.worktree or "").startswith("/"):  # it took the prompt
        options.prompt, options.worktree = [options.worktree, *options.prompt], ""
    prompt = " ".join(options.prompt)
    if options.fork and not options.latest and options.resume is None:
        parser.error("--fork goes with --continue or --resume")
    if "ladder" in setting_flags(options) and not options.until:
        parser.error("several tiers or models make a ladder, which needs --until CHECK to say when a task has passed")
    if options.detach and (options.print or options.resume == "" or not prompt.strip()):
        parser.error("--detach needs a task, and goes with neither -p nor the picker")
    if options.print:
        if options.resume == "":
            parser.error("--resume needs an id in print mode; `plimsoll sessions` lists them")
        from pathlib import Path

        from harness.assembly.launch import Launch
        from plimsoll.printing import print_mode

        resume = "" if options.latest else options.resume
        output_format = options.output_format or "text"
        launch = Launch(Path.cwd(), setting_flags(options), resume, options.fork, worktree=options.worktree)
        return print_mode(prompt, launch, output_format, options.keep_jobs)
    if options.output_format or options.keep_jobs:
        parser.error(f"{'--keep-jobs' if options.keep_jobs else '--output-format'} goes with -p")
    if not (options.detach or (sys.stdin.isatty() and sys.stdout.isatty())):
        parser.error("the TUI needs a terminal; use -p in a pipe or a script")
    from plimsoll.screen import open_tui

    return open_tui(
        options.worktree,
        prompt=prompt,
        flags=setting_flags(options),
        resume="" if options.latest else options.resume or None,
        fork=options.fork,
        pick=options.resume == "",
        detach=options.detach,
    )


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--tier", type=_tiers, help="fast, standard or deep; with --until, several, joined by commas")
    choice.add_argument("-m", "--model", metavar="PROVIDER/ID")
    parser.add_argument("--effort", type=str.lower, metavar="E", help="none, low, medium, high, xhigh or max")
    pace = functools.partial(parser.add_mutually_exclusive_group().add_argument, dest="service", action="store_const")
    pace("--flex", const="flex", help="use OpenAI's slower service, at half price")
    pace("--fast-mode", const="fast", help="the same model with quicker output, at about twice the price")
    parser.add_argument("--window", type=_tokens, metavar="N", help="the working window in tokens, such as 64k")
    parser.add_argument("--mode", type=str.lower, choices=("plan", "ask", "auto", "unrestricted"))
    parser.add_argument(
        "--allow", action="append", metavar="RULE", help="grant what would ask, such as 'bash(git push *)'"
    )
    parser.add_argument("--container", action="store_true", help="let a container that forbids the sandbox stand in")
    parser.add_argument("--max-cost", type=_dollars, metavar="D", help="stop before the bill passes D dollars")
    parser.add_argument("--max-steps", type=int, metavar="N", help="stop a turn after N requests")
    parser.add_argument("--wait-for-reset", action="store_true", default=None, help="sit out a usage limit, then go on")
    parser.add_argument("--until", metavar="COMMAND", help="go on working until this check passes")
    parser.add_argument("--until-rounds", type=int, metavar="N", help="give up after N failed checks in all")
    parser.add_argument("--add-dir", action="append", dest="add_dirs", metavar="DIR", help="one more workspace folder")
    parser.add_argument("--append-system-prompt", metavar="TEXT")


def setting_flags(options: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(options, name) for name in SETTING_FLAGS if getattr(options, name) is not None}
    for name in flags.keys() & {"tier", "model"}:
        flags[name], *later = ladder = [each.strip() for each in flags[name].split(",")]
        flags |= {"ladder": ladder} if later else {}
    permissions = {name: getattr(options, name) for name in ("allow", "container") if getattr(options, name)}
    return flags | ({"permissions": permissions} if permissions else {})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plimsoll",
        usage="plimsoll [options] [PROMPT]\n       plimsoll COMMAND [--help]",
        description="A terminal coding agent that shows its context window, cache and cost as they change.",
        epilog="commands:\n" + "\n".join(f"  {name:10}{text}" for name, text in SUBCOMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first message")
    parser.add_argument("--version", action="version", version=f"plimsoll {__version__}")
    parser.add_argument("-p", "--print", action="store_true", help="answer without the TUI; piped input is attached")
    parser.add_argument("--output-format", choices=("text", "json", "stream-json"))
    parser.add_argument("--keep-jobs", action="store_true", help="with -p, leave servers and other jobs running")
    parser.add_argument("--detach", action="store_true", help="start the task, and return to the shell")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "-c", "--continue", dest="latest", action="store_true", help="go on with the latest session here"
    )
    earlier.add_argument("-r", "--resume", nargs="?", const="", metavar="ID", help="go on with a session, or pick one")
    parser.add_argument("--fork", action="store_true", help="go on in a copy of that session")
    parser.add_argument(
        "-w", "--worktree", nargs="?", const="", metavar="NAME", help="work in a git worktree and branch of its own"
    )
    add_setting_flags(parser)
    return parser


def _tiers(text: str) -> str:
    if not {name.strip() for name in text.lower().split(",")} <= {"fast", "standard", "deep"}:
        raise argparse.ArgumentTypeError(f"{text!r} is not fast, standard or deep, or several of them joined by commas")
    return text.lower()


def _tokens(text: str) -> int:
    digits = text.lower().replace(",", "").replace("_", "")
    try:
        return int(float(digits.rstrip("km")) * {"k": 1e3, "m": 1e6}.get(digits[-1:], 1))
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of tokens, such as 64000 or 64k") from None


def _dollars(text: str) -> float:
    try:
        return float(text.removeprefix("$"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount of dollars, such as 2.50") from None

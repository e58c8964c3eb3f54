"""The mode of a session: changing it, and telling the model."""

from harness.errors import UserError
from harness.events import Show
from harness.log.records import CHOICES, MODE_TOLD
from harness.session.commands import Command
from harness.session.session import Session, default_mode
from harness.settings.schema import MODES, Mode

PLAN_NOTE = "Explore, change nothing, and end with a plan that could be followed without this conversation."


def install_notes(session: Session, *, plans: bool) -> None:
    """The model hears of the mode. An agent that `plans` is also told what to do in plan mode."""

    def describe() -> str:
        return f"Mode {session.mode}: {MODES[session.mode]}." + (
            f" {PLAN_NOTE}" if plans and session.mode == "plan" else ""
        )

    async def tell() -> None:
        """Only the net change since the model last heard. The record follows a rewind, as the note does."""
        told = session.history.branch.latest(MODE_TOLD)
        if session.mode != told and (told or session.mode in ("plan", "ask")):
            session.note(describe())
            session.record(MODE_TOLD, session.mode)

    session.seams.before_request.append(tell)
    session.seams.carried.append(describe)


def install_commands(session: Session) -> None:
    async def change(argument: str) -> None:
        modes, wanted = session.modes, argument.strip().lower()
        if wanted == "next":
            return session.choices.choose(mode=modes[(modes.index(session.mode) + 1) % len(modes)])
        if wanted == "unrestricted" and wanted not in modes:
            raise UserError("Only --mode unrestricted, or your own settings, can give that mode.")
        if wanted and wanted not in modes:
            raise UserError(f"There is no mode {argument!r}. Choose {', '.join(modes)} or next.")
        if wanted:
            session.choices.choose(mode=wanted)
        return session.emit(Show(f"Mode {session.mode}: {MODES[session.mode]}."))

    async def plan(task: str) -> None:
        await change("plan")
        if task.strip():
            session.turns.prompt(task)

    session.commands.add(Command("mode", "Show or change the mode", change, usage="[plan|ask|auto|next]"))
    session.commands.add(Command("plan", "Plan without changing anything", plan, usage="[TASK]"))


def mode_for_plans(session: Session) -> Mode:
    """The mode that the user was last in before planning."""
    chosen = [choice.get("mode") for choice in reversed(session.history.all(CHOICES).values())]
    earlier = (mode for mode in (*chosen, session.default_mode) if mode != "plan" and mode in session.modes)
    return next(earlier, default_mode(session.root))

"""/watch: a subagent's transcript, live."""

from agent.figures import counted, show_dollars, show_tokens
from harness.errors import UserError
from harness.events import Event
from harness.session.interface import SessionHandle
from harness.session.meters import AgentRow
from tui.dialogs.pager import Pager
from tui.dialogs.picker import Picker
from tui.meters.charts import model_name, running_first
from tui.transcript.feed import Feed
from tui.view import View


async def watch(view: View, session: SessionHandle, name: str) -> None:
    rows = [row for row in running_first(session.meters().agents) if name in ("", row.name)]
    if not rows:
        raise UserError(
            f"There is no subagent named {name}." if name else "No subagent has run since this session opened."
        )
    picker = Picker("Subagents", rows, lambda row: (f"{row.name}  {_state(row)}", row.brief))
    if (row := rows[0] if len(rows) == 1 else await picker.show()) is None:
        return
    child = session.subagent(row.name)
    feed = Feed(child)

    def follow(event: Event) -> None:
        feed.apply(event)
        view.redraw_soon()

    def state() -> str:
        return "".join(_state(each) for each in session.meters().agents if each.name == row.name)

    child.subscribers.append(follow)
    try:
        await Pager(f"Subagent {row.name}", feed.blocks, state=state, stop=child.interrupt).show()
    finally:
        child.subscribers.remove(follow)


def tell_of_background(view: View, session: SessionHandle) -> None:
    """Esc ends a turn, but not the subagents in the background."""
    if count := sum(row.running for row in session.meters().agents):
        how = f"to stop one, press {view.keymap.label('agents')} and then x"
        view.flash(f"{counted(count, 'subagent')} still running in the background: {how}.", "warn")


def _state(row: AgentRow) -> str:
    fill = f"{show_tokens(row.tokens)}/{show_tokens(row.window)}"
    return f"{'running' if row.running else 'ended'} · {model_name(row.model)} · {fill} · {show_dollars(row.dollars)}"

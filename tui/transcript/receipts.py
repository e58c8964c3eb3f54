"""The row of a rewrite of the window. The transcript above it stays whole."""

from agent.figures import counted, show_dollars, show_tokens
from harness.log.entries import Item, Rewrite
from tui.lines import Line, indented, paragraphs, rule
from tui.transcript.blocks import MARGIN
from tui.transcript.markdown import code_blocks, markdown_lines
from tui.transcript.viewport import Block

SOURCE_NOUNS = {
    "user": "your messages",
    "reply": "replies",
    "file": "files",
    "attachment": "attachments",
    "output": "tool output",
    "report": "subagent reports",
    "note": "notes",
    "checkpoint": "the earlier checkpoint",
    "fold": "an earlier fold's notes",
}


class Receipt(Block):
    folds = True

    def __init__(self, rewrite: Rewrite) -> None:
        super().__init__()
        self._rewrite = rewrite
        self._new = [part for part in rewrite.window if isinstance(part, Item)]

    @property
    def source(self) -> str:
        return "\n".join([self._rewrite.reason, self._rewrite.detail, *self._rewrite.remembered, self._written()])

    def code(self) -> list[str]:
        return code_blocks(self._written())

    def render(self, width: int, expanded: bool) -> list[Line]:
        rewrite, written = self._rewrite, self._written()
        if rewrite.reason == "restart":
            title = [(" ", ""), *rule(width - 2, [("Starting again", "summary bold")], [], "summary")]
            return [title, *indented(paragraphs(rewrite.detail, width - 4), [("   ", "")])]
        is_fold = rewrite.reason == "fold"
        role = "folded" if is_fold else "summary"
        sizes = f"  {show_tokens(rewrite.before)} → ~{show_tokens(rewrite.after)} tokens"
        title = [(rewrite.reason.capitalize(), f"{role} bold"), (sizes, "")]
        brief = is_fold and not expanded  # folds are frequent, and nothing about one needs an answer
        facts = [
            ("why", "" if brief else rewrite.detail),
            ("moved out", self._moved_out()),
            ("kept", self._kept() if is_fold else ""),
            ("in view", self._in_view() if expanded else ""),
            ("saves", self._saving()),
            (
                "stored as",
                "" if brief or not rewrite.archive else f"{rewrite.archive}, which the model can read and search",
            ),
            *(("remembered", fact) for fact in rewrite.remembered),
            ("summary", "" if expanded or is_fold or not written else "/checkpoint shows it, and takes corrections"),
        ]
        lines = [[(" ", ""), *rule(width - 2, title, [(f"~{show_dollars(rewrite.dollars)}", "")], role)]]
        for name, text in facts:
            lines += indented(paragraphs(text, width - 16), [(f"   {name:12}", "muted")]) if text else []
        if not (expanded and written):
            return lines
        body = paragraphs(written, width - 4, "muted") if is_fold else markdown_lines(written, width - 4)
        return [*lines, [], *indented(body, MARGIN)]

    def _written(self) -> str:
        return "\n\n".join(item.message.text for item in self._new if item.source in ("checkpoint", "fold"))

    def _moved_out(self) -> str:
        sizes = sorted(((size, source) for source, size in self._rewrite.left.items() if size), reverse=True)
        return ", ".join(f"~{show_tokens(size)} of {SOURCE_NOUNS.get(source, source)}" for size, source in sizes)

    def _kept(self) -> str:
        pages = [item for item in self._new if item.kind == "working_set" and item.view]
        files = counted(len({item.view.path for item in pages if item.view}), "file")
        paged = sum(item.tokens for item in pages)
        record = f"a record of ~{show_tokens(sum(item.tokens for item in self._new) - paged)}"
        return f"{record}, and ~{show_tokens(paged)} from {files}" if pages else record

    def _in_view(self) -> str:
        views = (item.view for item in self._new if item.kind == "working_set" and item.view)
        return ", ".join(f"{view.name} {view.first}–{view.first + view.count - 1}" for view in views)

    def _saving(self) -> str:
        rewrite = self._rewrite
        if rewrite.step_saving:
            return f"~{show_dollars(rewrite.step_saving)} on each later step"
        fewer = rewrite.before - rewrite.after
        return f"~{show_tokens(fewer)} tokens on each later step" if rewrite.reason == "fold" else ""

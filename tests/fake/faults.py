"""An injected fault, and what it does to a stream of events."""

from dataclasses import dataclass, field

from tests.fake import wire

BREAKS = ("reset", "early_end", "error_in_200", "malformed", "stall")


@dataclass
class Fault:
    kind: object = None
    times: int | None = 1
    purpose: str | None = None
    after: int = 0
    options: dict = field(default_factory=dict)

    @property
    def breaks(self):
        return self.kind in BREAKS

    def spoil(self, dialect, events, wait):
        """The events that get through, in the batches in which they are written."""
        if self.breaks:
            deltas = (at for at, event in enumerate(events[:-3]) if b'"delta"' in wire.frame(event))
            events = events[: max(max(deltas, default=0) + 1, len(events) // 2)]
        if self.kind == "edited":
            events = self.options["edit"](events)
        elif self.kind == "silent":
            wait(self.options.get("seconds", 3600))
        elif self.kind == "error_in_200":
            error = self.options.get("error")
            failed = {"type": "response.failed", "response": {"error": error}}
            events.append(failed if error else wire.error_body(dialect, 529, "Overloaded"))
        elif self.kind == "malformed":
            events.append(b'{"type": "content_block_delta", "ind')
        if self.kind == "slow":
            for event in events:
                yield [event]
                wait(self.options.get("seconds", 0.05))
        else:
            yield events
        if self.kind == "stall":
            wait(self.options.get("seconds", 3600))

"""Records the README's animation from the real `plimsoll demo`: `.venv/bin/python -m scripts.record`."""

import os
import sys
import time
from pathlib import Path

import pyte
from PIL import Image

from scripts.picture import picture
from tests.tui.terminal import PATIENCE_S, Terminal

RECORDING = Path(__file__).parent.parent / "docs" / "demo.gif"
SIZE = (120, 36)
SAMPLE_S, FRAME_MS = 0.4, 160  # so it plays at two and a half times the speed
# After the demo has played: keys, the text that shows that they have worked, and how long that stays in sight.
TOUR = (
    ("", "That is the demo", 1500),
    ("/diff\r", "hunk 1 of", 1500),
    ("jcAdd a test for this", "for this", 1000),
    ("\r", "1 comment", 2000),
    ("q\x03\x0c", "so far", 1500),
    *(("\x1b[D", "go to this step", 600),) * 4,
    ("", "go to this step", 2000),
)


class Camera:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal, self._screen = terminal, pyte.Screen(*SIZE)
        self._stream, self._read = pyte.ByteStream(self._screen), 0
        self.frames: list[tuple[Image.Image, int]] = []

    def film_until(self, text: str, hold_ms: int) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            time.sleep(SAMPLE_S)
            output = bytes(self._terminal.output[self._read :])
            self._read += len(output)
            self._stream.feed(output)
            shown = "\n".join(self._screen.display)
            if shown.strip():
                self.frames.append((picture(self._screen), hold_ms if text in shown else FRAME_MS))
            if text in shown:
                return
        raise TimeoutError(f"The demo never showed {text!r}.")


def main() -> None:
    env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "xterm-256color", "COLORTERM": "truecolor"}
    with Terminal([sys.executable, "-m", "plimsoll", "demo"], env, RECORDING.parent.parent, SIZE) as terminal:
        camera, stills = Camera(terminal), []
        for keys, text, hold_ms in TOUR:
            terminal.type(keys)
            camera.film_until(text, hold_ms)
            stills.append(camera.frames[-1])
        terminal.type("q\x04")
        terminal.wait()
    images, durations = zip(stills[0], *camera.frames, strict=True)  # a viewer that does not play it shows the first
    # One palette for all, so that a frame holds only what changed.
    samples = images[:: len(images) // 8] + images[-len(TOUR) :]
    sheet = Image.new("RGB", (images[0].width, images[0].height * len(samples)))
    for number, image in enumerate(samples):
        sheet.paste(image, (0, number * image.height))
    palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    first.save(RECORDING, save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main()

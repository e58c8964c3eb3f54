"""Images in the window. They are few tokens and many bytes, and a request has a limit on each."""

from base64 import b64decode
from collections.abc import Sequence

from agent.messages import Image
from harness.log.entries import Item
from harness.window.markers import not_shown
from harness.window.shrink import revised
from harness.window.store import Store


def images_of(item: Item) -> list[Image]:
    result = item.message.result
    return list(result.images) if result else [block for block in item.message.blocks if isinstance(block, Image)]


def without_images(store: Store, item: Item) -> Item:
    if not (images := images_of(item)):
        return item
    pointers = [
        store.put(b64decode(image.base64), f"an image from {item.title or item.source}").pointer for image in images
    ]
    gone = not_shown(f"an image that has left the window. To see it again, read {' and '.join(pointers)}")
    return revised(item, f"{item.message.text}\n{gone}".lstrip("\n"), pointer=pointers[0])


def without_older_images(store: Store, items: Sequence[Item], pinned: Sequence[int]) -> list[Item]:
    """Half of the images' bytes go: the oldest first, and pinned ones last."""
    sizes = {item.id: sum(len(image.base64) for image in images_of(item)) for item in items}
    excess, leaving = sum(sizes.values()) / 2, set()
    for id in sorted(sizes, key=lambda id: id in pinned):
        if excess > 0:
            leaving.add(id)
            excess -= sizes[id]
    return [without_images(store, item) if item.id in leaving else item for item in items]

"""Montages of many images, for visual inspection."""

import math
from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from texturekit._image.batches import as_batch
from texturekit._image.loader import Images, Item, load_image
from texturekit._runtime.validation import check_integer
from texturekit.report.previews import make_preview

_GAP, _CAPTION_HEIGHT = 4, 14
_MAX_PIXELS = 2**28


def contact_sheet(
    images: Images,
    labels: Iterable[object] | None = None,
    *,
    columns: int | None = None,
    cell: int = 128,
) -> Image.Image:
    """Arrange images in rows, each scaled to fit a square of `cell` pixels, above its label.

    Files are read one at a time. An image that is neither uint8 nor within [0, 1] is shown from
    its minimum to its maximum, and masked pixels are black. Without `columns` the result is
    about square.

    Examples
    --------
    >>> import numpy as np
    >>> contact_sheet(np.zeros((6, 32, 32), np.uint8), columns=3, cell=16).size
    (64, 44)
    """
    return _render_montage([[item] for item in as_batch(images)], labels, columns, cell)


def review_sheet(
    pairs: Iterable[Sequence[Item]],
    labels: Iterable[object] | None = None,
    *,
    columns: int | None = None,
    cell: int = 192,
) -> Image.Image:
    """Like `contact_sheet`, for pairs of images side by side, with one label for each pair.

    Examples
    --------
    >>> import numpy as np
    >>> review_sheet([(np.eye(8), np.eye(8))], ["the same"], cell=16).size
    (52, 38)
    """
    groups = [list(pair) for pair in pairs]
    if any(len(group) != 2 for group in groups):
        raise ValueError("pairs must contain two images each")
    return _render_montage(groups, labels, columns, cell)


def _render_montage(
    groups: list[list[Item]], labels: Iterable[object] | None, columns: int | None, cell: int
) -> Image.Image:
    if not groups:
        raise ValueError("a montage needs at least one image")
    captions = None if labels is None else [" ".join(str(label).split()) for label in labels]
    if captions is not None and len(captions) != len(groups):
        raise ValueError(f"got {len(captions)} labels for {len(groups)} images or pairs")
    cell, group_size = check_integer("cell", cell, 8), len(groups[0])
    if columns is None:
        columns = math.ceil(math.sqrt(len(groups) / group_size))
    columns = min(check_integer("columns", columns, 1), len(groups))
    width = group_size * (cell + _GAP) + 2 * _GAP * (group_size - 1)  # Pairs have wider gaps.
    height = cell + _GAP + _CAPTION_HEIGHT * (captions is not None)
    size = (_GAP + columns * width, _GAP + math.ceil(len(groups) / columns) * height)
    if math.prod(size) > _MAX_PIXELS:
        raise ValueError(f"a montage of {size[0]} x {size[1]} pixels is too large: reduce cell")

    montage, font = Image.new("RGB", size, "white"), ImageFont.load_default(_CAPTION_HEIGHT - 3)
    for index, group in enumerate(groups):
        left, top = _GAP + index % columns * width, _GAP + index // columns * height
        for position, item in enumerate(group):
            image = make_preview(load_image(item, index).as_array()).convert("RGB")
            thumbnail = ImageOps.pad(image, (cell, cell), color="white")
            montage.paste(thumbnail, (left + position * (cell + _GAP), top))
        if captions is not None:  # A separate strip clips a long label.
            strip = Image.new("RGB", (width - _GAP, _CAPTION_HEIGHT), "white")
            ImageDraw.Draw(strip).text((0, 0), captions[index][:500], "black", font)
            montage.paste(strip, (left, top + cell))
    return montage

"""The peer is scikit-image's `local_binary_pattern` (uniform) and `bincount`, at the same points
and radius. LTP and CLBP are timed against that plain LBP, since scikit-image has neither."""

from functools import partial

import numpy as np
from skimage.feature import local_binary_pattern

import texturekit as tk
from benchmarks.harness import Row, make_disc_mask, make_mosaic, make_patches
from texturekit._kernels.vectors import REGISTER_BYTES

TITLE = "LBP, LTP and CLBP"
SCALES = (8, 1), (16, 2), (24, 3)
# LBP and CLBP at the two larger scales, with AVX-512 and otherwise.
HEADLINE_TARGETS = (120, 60) if REGISTER_BYTES == 64 else (60, 25)


def with_scikit_image(images, points, radius, mask=...):
    codes = (local_binary_pattern(image, points, radius, "uniform") for image in images)
    return [np.bincount(c[mask].astype(np.intp).ravel(), minlength=points + 2) for c in codes]


def iter_rows():
    image, stack = make_mosaic(512), make_patches(128, 128)
    uint16_image, floats = image.astype(np.uint16) * 257, (image / 255).astype(np.float32)
    mask, large = make_disc_mask(len(image)), make_mosaic(4096)
    for scale in SCALES:
        lbp = tk.LBP(*scale)
        lbp_target, clbp_target = (40, 16) if scale == (8, 1) else HEADLINE_TARGETS
        # The two differ only in the margin and where scikit-image misjudges a tie.
        assert np.abs(lbp(image) - with_scikit_image([image], *scale)[0] / image.size).sum() < 0.05
        for label, call, images, target in [
            ("LBP {}, 512 x 512", partial(lbp, image), [image], lbp_target),
            ("LBP {}, 4096 x 4096", partial(lbp, large), [large], lbp_target),
            ("LBP {}, `transform` of 128 x 128", partial(lbp.transform, stack), stack, 30),
            ("LTP {}, 512 x 512", partial(tk.LTP(*scale), image), [image], 25),
            ("CLBP S/M/C {}, 512 x 512", partial(tk.CLBP(*scale), image), [image], clbp_target),
            ("LBP {}, uint16", partial(lbp, uint16_image), [uint16_image], 18),
            ("LBP {}, float32", partial(lbp, floats), [floats], 18),
        ]:
            yield Row(
                label.format(scale),
                "scikit-image",
                call,
                partial(with_scikit_image, images, *scale),
                target,
            )
        masked_peer = partial(with_scikit_image, [image], *scale, mask)
        yield Row(
            f"LBP {scale}, masked", "scikit-image", partial(lbp, image, mask), masked_peer, 18
        )
    rows, columns = np.indices(image.shape)
    tie_images = {
        "binary": np.uint8(255) * (image > 127),
        "low contrast": image // 32,
        "steep ramp": (31 * (rows + columns)).astype(np.uint8),
    }
    for name, ties in tie_images.items():
        calls = partial(tk.LBP(24, 3), ties), partial(with_scikit_image, [ties], 24, 3)
        yield Row(f"LBP (24, 3), ties everywhere: {name}", "scikit-image", *calls, 25)

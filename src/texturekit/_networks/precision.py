"""Isolating networks from the caller's autocast and float32 precision settings."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import backends

# The settings are global, so the first block of any thread saves them and the last restores them.
_active_blocks: list[bool] = []
_caller_settings: dict[str, Any] = {}
_settings_lock = threading.Lock()


@contextlib.contextmanager
def use_default_precision(allow_tf32: bool = True) -> Iterator[None]:
    """Run with torch's default precision and no autocast, then restore the caller's settings.

    Enter it in the thread that runs the network, since autocast is thread-local.
    `allow_tf32` applies to a GPU's convolutions.
    """
    gpu = torch.accelerator.current_accelerator(check_available=True)
    with _settings_lock:
        if not _active_blocks:
            # The public getters resolve inherited settings, and raise after mixed use of the APIs.
            _caller_settings.update(backends._get_fp32_precision_state())
        _active_blocks.append(allow_tf32)
        if _active_blocks.count(allow_tf32) == 1:
            _apply_defaults()
    try:
        # Nested blocks never clear the cache of converted weights, which training makes stale.
        with (
            torch.autocast("cpu", enabled=False, cache_enabled=False),
            torch.autocast(gpu.type if gpu else "cpu", enabled=False, cache_enabled=False),
        ):
            yield
    finally:
        with _settings_lock:
            _active_blocks.remove(allow_tf32)
            if allow_tf32 not in _active_blocks:
                _apply_defaults()
            if not _active_blocks:
                backends._set_fp32_precision_state(_caller_settings)


def _apply_defaults() -> None:
    backends._set_fp32_precision_state({key: "none" for key in _caller_settings if "." in key})
    # These set both of torch's APIs. `cudnn.flags`, which pyiqa calls too, needs them to agree.
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = all(_active_blocks)

"""The state that one public call passes down to the code that processes its images."""

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, field

from texturekit._image.value_range import RangePolicy
from texturekit._runtime.diagnostics import Diagnostics

_DEFAULT_POLICY = RangePolicy()


@dataclass(slots=True)
class ExtractionContext:
    """The settings of one call, and the diagnostics that it collects."""

    n_jobs: int | None = 1
    range_policy: RangePolicy = _DEFAULT_POLICY
    """The caller's policy. A descriptor's own range overrides it."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    cancelled: threading.Event | None = None
    """Set when the call has ended, so that a long task can stop early."""

    def check_cancelled(self) -> None:
        """End a task whose result is no longer awaited."""
        if self.cancelled and self.cancelled.is_set():
            raise CancelledError

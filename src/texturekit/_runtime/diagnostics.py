"""What a call reports about its images, in one warning of each kind."""

import itertools
from dataclasses import dataclass, field

from texturekit._runtime.errors import emit_warning, format_name_list

UNIT_FLOAT = "float within [0, 1]"


@dataclass(slots=True)
class Diagnostics:
    """The images that were clipped, had too few valid pixels, or were skipped."""

    clipped: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    skipped: dict[int, str] = field(default_factory=dict)
    """The error message by index in the batch. The caller reports these."""
    wide_range_examples: dict[str, str] = field(default_factory=dict)
    """By dtype, an image that was given an explicit range of more than 8 bits."""
    channel_names: set[tuple[str, ...]] = field(default_factory=set)
    """The distinct lists of channel names in the files, where the caller collects them."""

    def record_dtype(self, dtype: str, name: str) -> None:
        """Reject one such range for images of unequal scales: it would darken some of them."""
        if dtype in (examples := self.wide_range_examples):
            return
        examples[dtype] = name
        for narrow, wide in itertools.permutations(examples, 2):
            if narrow == "uint8" or (narrow == UNIT_FLOAT and "int" in wide):
                raise ValueError(
                    f"{examples[narrow]} is {narrow} but {examples[wide]} is {wide}, and one "
                    "value_range cannot suit both: convert them to one dtype, or describe them in "
                    "separate calls, each with its own value_range"
                )

    def merge_from(self, other: Diagnostics) -> None:
        """Add the diagnostics of a task."""
        self.clipped += other.clipped
        self.empty += other.empty
        self.skipped |= other.skipped
        self.channel_names |= other.channel_names
        for example in other.wide_range_examples.items():
            self.record_dtype(*example)

    def emit_warnings(self) -> None:
        """Emit one warning for all clipped images, and one for all empty ones."""
        if self.clipped:
            names = format_name_list(sorted(set(self.clipped)))
            emit_warning(f"values beyond the value range were clipped in {names}")
        if self.empty:
            names = format_name_list(sorted(set(self.empty)))
            emit_warning(
                f"nothing to measure in {names}: too few valid pixels, so features are NaN"
            )

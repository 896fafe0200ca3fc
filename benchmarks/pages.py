"""Writing measured tables into the documentation."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

DOCS = Path(__file__).parents[1] / "docs"


def format_table(header: list[str], rows: list[list[str]]) -> str:
    """Return a Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def describe_machine(*packages: str) -> str:
    """Return a sentence that gives the processor and the versions of `packages`."""
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    processor = f"{os.cpu_count()} cores of {platform.machine()} ({get_host_cpu_name()})"
    return f"Measured on {processor}, with Python {platform.python_version()}, {versions}."


def write_section(page: str, name: str, text: str) -> None:
    """Replace the text between the section's two markers in `page`, or append the section."""
    path, start, end = DOCS / page, f"<!-- {name} -->", f"<!-- /{name} -->"
    section, old = f"{start}\n{text}\n{end}", path.read_text(encoding="utf-8")
    new, match_count = re.subn(f"{start}.*{end}", lambda _: section, old, flags=re.DOTALL)
    path.write_text(new if match_count else f"{old}\n{section}\n", encoding="utf-8")

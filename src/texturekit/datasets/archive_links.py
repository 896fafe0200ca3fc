"""Member names and links of an archive, resolved without access to the file system."""

import bisect
import posixpath
import re
from collections.abc import Iterator

# An offset and a size in the cache file.
type Extent = tuple[int, int]

_MAX_LINK_DEPTH = 40  # As on Linux.
_EMPTY_EXTENT = 0, 0
_NOTE_NAME = re.compile(r"(?:^|/)(?:LICEN[CS]E|README|COPYING|NOTICE)$|\.(?:md|rst|pdf|html)$")


def normalize_member_name(name: str) -> str:
    """Return a name relative to the archive's root, which it must not leave."""
    normalized = posixpath.normpath(name.replace("\\", "/"))
    if normalized.startswith(("/", "../")) or normalized == ".." or normalized[1:3] == ":/":
        raise ValueError(f"{name!r} points outside the archive's root")
    return normalized


def expand_links(index: dict[str, Extent], links: dict[str, str]) -> Iterator[tuple[str, Extent]]:
    """Yield each link to a file, and each member below a link to a directory.

    Names in `index` end in a slash for directories. Targets in `links` are relative to the root.
    """
    # Notes such as LICENSE or README.md are never read, wherever their links point.
    links = {name: target for name, target in links.items() if not _NOTE_NAME.search(name)}
    targets = {name: _resolve_link(name, links) for name in links}
    names = sorted([*index, *links]) if links else []
    # Each entry is a name to yield, the member that it stands for, and the links that led there.
    pending: list[tuple[str, str, tuple[str, ...]]] = [(name, name, ()) for name in links]
    while pending:
        alias, name, followed = pending.pop()
        target, followed = targets.get(name, name), (*followed, name)
        if target in index:
            yield alias, index[target]
            continue
        start, stop = (bisect.bisect_left(names, f"{target}{suffix}") for suffix in "/0")
        is_cycle = target == "." or any(link.startswith(f"{target}/") for link in followed)
        if is_cycle or len(followed) > _MAX_LINK_DEPTH:
            yield alias, _EMPTY_EXTENT
        elif start == stop:
            # A dangling link is reported later, as an unreadable image or an empty class.
            yield alias + "/" * (not posixpath.splitext(alias)[1]), _EMPTY_EXTENT
        else:
            yield f"{alias}/", _EMPTY_EXTENT
            length = len(target)
            pending += [(alias + each[length:], each, followed) for each in names[start:stop]]


def _resolve_link(name: str, links: dict[str, str]) -> str:
    """Return the target with no link in its path, or an empty name for a loop of links."""
    resolved, parts, depth = "", name.split("/")[::-1], 0
    while parts:
        resolved = normalize_member_name(posixpath.join(resolved, parts.pop()))
        if (target := links.get(resolved)) is not None:
            if (depth := depth + 1) > _MAX_LINK_DEPTH:
                return ""
            normalize_member_name(target)  # Rejects an absolute target.
            resolved, parts = "", parts + target.split("/")[::-1]
    return resolved

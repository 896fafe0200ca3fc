"""Optional dependencies."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Around imports: turn a missing package into an error with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with texturekit's {extra} extra: run "
            f'pip install ".[{extra}]" in the project\'s directory',
            name=error.name,
        ) from error

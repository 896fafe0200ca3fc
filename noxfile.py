"""`nox` runs every check. Those that need torch share a session, so that it is installed once."""

import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.reuse_existing_virtualenvs = True

PROJECT = nox.project.load_toml("pyproject.toml")
# numba-cuda and mahotas have no build for the newest Python that the core supports.
CHECK_PYTHON = Path(".python-version").read_text(encoding="utf-8").strip()


@nox.session(python=CHECK_PYTHON)
def check(session: nox.Session) -> None:
    """Style, types, the order of imports, the manual's site and tests. Arguments go to pytest."""
    extras = ",".join(PROJECT["project"]["optional-dependencies"])
    tools = nox.project.dependency_groups(PROJECT, "lint", "docs", "test")
    session.install("--quiet", "--editable", f".[{extras}]", *tools)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("sphinx-build", "--quiet", "--fresh-env", "--fail-on-warning", "docs", "site")
    # With an empty cache, every kernel is shown to compile.
    with tempfile.TemporaryDirectory() as cache:
        settings = {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1"}
        session.run("pytest", "-n", "auto", "--dist", "loadfile", *session.posargs, env=settings)


@nox.session(python=nox.project.python_versions(PROJECT))
def install(session: nox.Session) -> None:
    """Run the command from the wheel, the sdist and a git URL, each without extras."""
    session.install("--quiet", *nox.project.dependency_groups(PROJECT, "install"))
    session.run("pytest", "--noconftest", "tests/installation.py")

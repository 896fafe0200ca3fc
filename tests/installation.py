"""Installation from the wheel, the sdist and a git URL, with no extras.

`nox -s install` runs this file. Its name excludes it from default `pytest` collection.
"""

import os
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).parents[1]
DATA_FILES = ["py.typed", "__init__.pyi", "report/page.html", "datasets/brodatz.md5"]
SDIST_FILES = {
    "tests/released/results/report.html",
    *("CHANGELOG.md", "LICENSE", "PKG-INFO", "README.md"),
    *(".gitignore", ".python-version", "noxfile.py", "pyproject.toml"),
}
SDIST_SUFFIXES = {
    "benchmarks": {".py", ".csv", ".json"},
    "docs": {".py", ".md", ".rst", ".css", ".jpg", ".png"},
    "src": {".py", ".pyi", ".typed", ".html", ".md5"},
    "tests": {".py", ".csv", ".json", ".joblib", ".npz"},
}


class Sandbox:
    """A virtual environment and a working directory, both outside the checkout."""

    def __init__(self, directory):
        self.directory = directory
        venv.create(directory / "env", with_pip=True)
        self.scripts = Path(sysconfig.get_path("scripts", "venv", {"base": directory / "env"}))
        excluded = ("PYTHON", "TEXTUREKIT_", "NUMBA_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(excluded)}

    def install_package(self, source, name):
        """Replace texturekit and its compiled kernels. Its dependencies are installed only once."""
        self.environment["NUMBA_CACHE_DIR"] = str(self.directory / f"kernels-{name}")
        self.run_program("python", "-m", "pip", "uninstall", "--yes", "texturekit")
        self.run_program("python", "-m", "pip", "install", "--no-compile", source)

    def run_program(self, program, *arguments, status=0):
        command = [self.scripts / program, *arguments]
        process = subprocess.run(
            command, cwd=self.directory, env=self.environment, capture_output=True, encoding="utf-8"
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", directory, ROOT], check=True)
    return {"wheel": next(directory.glob("*.whl")), "sdist": next(directory.glob("*.tar.gz"))}


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    return Sandbox(tmp_path_factory.mktemp("user"))


@pytest.fixture(scope="module")
def installed(request, distributions, sandbox):
    if request.param == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    sources = {
        **distributions,
        "git": f"git+{ROOT.as_uri()}",
    }  # The URL has only what is committed.
    sandbox.install_package(sources[request.param], request.param)
    return request.param


def test_wheel_contains_package_and_license(distributions):
    with zipfile.ZipFile(distributions["wheel"]) as wheel:
        names = wheel.namelist()
    files = (path for path in (ROOT / "src" / "texturekit").rglob("*") if path.is_file())
    expected = {
        p.relative_to(ROOT / "src").as_posix() for p in files if "__pycache__" not in p.parts
    }
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_sdist_contains_only_sources(distributions):
    with tarfile.open(distributions["sdist"]) as sdist:
        paths = [PurePosixPath(name.partition("/")[2]) for name in sdist.getnames()]
    others = {str(p) for p in paths if p.suffix not in SDIST_SUFFIXES.get(p.parts[0], ())}
    assert others == SDIST_FILES
    assert distributions["sdist"].stat().st_size < 2 * 2**20  # No datasets or weights.


@pytest.mark.parametrize("installed", ["wheel", "sdist", "git"], indirect=True)
def test_evaluate_runs_and_writes_report(sandbox, installed):
    stdout = sandbox.run_program(
        "python", "-c", "import texturekit; print(texturekit.__path__[0])"
    ).stdout
    package = Path(stdout.strip())
    assert package.resolve().is_relative_to(sandbox.directory.resolve())
    assert [name for name in DATA_FILES if not (package / name).is_file()] == []

    process = sandbox.run_program("texturekit", "evaluate", "--out", installed)
    assert process.stdout.startswith("sample: 300 images")
    assert "warning" not in process.stderr.lower()
    assert "signature" in (sandbox.directory / installed / "report.html").read_text("utf-8")


@pytest.mark.parametrize("installed", ["wheel"], indirect=True)
@pytest.mark.parametrize(
    ("extra", "line"),
    [
        ("torch", "evaluate -d deep"),
        ("torch", "evaluate -c convnet"),
        ("torch", "synthesize"),
        ("iqa", "quality grey.pgm -m niqe"),
        ("dask", "map scene.zarr -w 3 -o map.tif"),
        ("cuda", "extract grey.pgm -d lbp:device=cuda"),
    ],
)
def test_missing_extra_error_gives_install_command(sandbox, installed, rasters, extra, line):
    *_, message = sandbox.run_program("texturekit", *line.split(), status=1).stderr.splitlines()
    assert message.startswith("error: ")
    assert f'pip install ".[{extra}]"' in message


@pytest.fixture(scope="module")
def rasters(sandbox, installed):
    (sandbox.directory / "grey.pgm").write_bytes(b"P5 16 16 255\n" + bytes(range(256)))
    (sandbox.directory / "scene.zarr").mkdir()
    (sandbox.directory / "scene.zarr" / "zarr.json").write_text("{}")

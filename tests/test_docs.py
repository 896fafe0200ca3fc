"""The documentation's Python and shell blocks run, and its links resolve.

A comment on the line above a block marks it: `<!-- needs a GPU -->` or `<!-- not run: why -->`.
"""

import importlib
import os
import re
import runpy
import shlex
import shutil
import sys
import types
from pathlib import Path
from typing import NamedTuple

import distributed
import matplotlib.pyplot as plt
import pytest
import torch

from tests import docs_stubs
from texturekit import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"(?:^<!-- ([^\n]*) -->\n)?^ *```(\S*)[^\n]*\n(.*?)^ *```", re.S | re.M)
ADDRESS = re.compile(r"tcp://[\w.:]+")
NETWORKS = re.compile(r"Deep\(|maximize|synthesize|convnet|whale_network")


class Block(NamedTuple):
    page: Path
    mark: str
    language: str
    code: str


BLOCKS = [
    Block(page, *groups) for page in PAGES for groups in FENCE.findall(page.read_text("utf-8"))
]
RUNNABLE = [block for block in BLOCKS if not block.mark.startswith("not run: ")]


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    docs_stubs.make_files(directory)
    return directory


@pytest.fixture(scope="module")
def cluster():
    options = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def prepare_block(request, files, tmp_path, monkeypatch):
    """A function that creates a block's inputs in a temporary directory and returns its code."""
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "texturekit.datasets.catalogue.download_files", lambda name, *_: tmp_path / name
    )
    monkeypatch.setenv("TEXTUREKIT_WEIGHTS", str(tmp_path))  # So that pyiqa never downloads.
    plt.switch_backend("agg")

    def prepare_block(block):
        code = block.code
        if block.mark == "needs a GPU" and not torch.cuda.is_available():
            pytest.skip("there is no GPU")
        if ".zarr" in code:
            docs_stubs.make_zarr_arrays(tmp_path)
        if NETWORKS.search(code):
            docs_stubs.mock_networks(monkeypatch)
        if "texturekit fid" in code:
            shutil.copytree(request.getfixturevalue("random_inception"), ".", dirs_exist_ok=True)
        if re.search("niqe|-m all", code):
            data = os.environ.get("TEXTUREKIT_IQA_DATA") or pytest.skip("NIQE needs its weights")
            shutil.copytree(Path(data, "weights"), ".", dirs_exist_ok=True)
        if "sfta_under_noise" in code:
            docs_stubs.write_brodatz_images(tmp_path / "brodatz", 28, (256, 384))
            code = code.replace("sfta_under_noise.py", "sfta_under_noise.py --repeats 1")
        return ADDRESS.sub(lambda _: request.getfixturevalue("cluster"), code)

    yield prepare_block
    plt.close("all")


@pytest.mark.parametrize(
    "page", dict.fromkeys(b.page for b in RUNNABLE if b.language == "python"), ids=get_page_id
)
def test_python_blocks_run(page, prepare_block, monkeypatch):
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, "manual", module)  # So that its classes can be pickled.
    for block in RUNNABLE:
        if block.page == page and block.language == "python":
            exec(compile(prepare_block(block), get_page_id(page), "exec"), vars(module))


@pytest.mark.parametrize(
    "block", [b for b in RUNNABLE if b.language == "sh"], ids=lambda block: get_page_id(block.page)
)
def test_shell_blocks_run(block, prepare_block, monkeypatch):
    for line in prepare_block(block).replace("\\\n", "").splitlines():
        match shlex.split(line, comments=True):
            case ["texturekit", *arguments]:
                assert cli.run(arguments) == 0, line
            case ["python", script, *arguments] if script.startswith("docs/examples/"):
                monkeypatch.setattr(sys, "argv", [script, *arguments])
                runpy.run_path(str(ROOT / script), run_name="__main__")
            case _:
                pytest.fail(f"cannot run {line!r}: mark its block with <!-- not run: why -->")


def test_every_block_has_known_language():
    known = re.compile(r"python|sh|text|toml|\{\w+\}")
    assert [(get_page_id(b.page), b.code) for b in BLOCKS if not known.fullmatch(b.language)] == []


def test_laws_wavelets_example_runs_on_one_wavelet_and_level(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")
    example = importlib.import_module("laws_wavelets")
    for name in "WAVELETS", "LEVELS", "MASK_SETS", "ENERGIES":
        monkeypatch.setattr(example, name, getattr(example, name)[:1])
    rows = list(
        example.run_study("brodatz", docs_stubs.write_brodatz_images(tmp_path / "brodatz", 3), 2)
    )
    assert len(rows) == (3 + 5) * 2 * 20  # Methods and defaults, kinds of split, draws.
    assert all(0 <= accuracy <= 100 for *_, accuracy in rows)


def test_index_lists_every_example():
    page = (ROOT / "docs" / "examples" / "index.md").read_text("utf-8")
    scripts = (ROOT / "docs" / "examples").glob("*.py")
    assert [script.name for script in scripts if f"]({script.name})" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]

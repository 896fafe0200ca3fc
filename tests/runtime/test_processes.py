"""Start-up, the kernel cache, and other processes."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import skimage.data

import texturekit as tk

DESCRIBE_FLAT_IMAGE = (
    "import numpy as np, texturekit as tk; print(tk.LBP()(np.zeros((5, 5), {!r})).argmax())"
)

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def start_python(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def read_stdout(process):
    try:
        text = process.communicate(timeout=300)[0].strip()
    finally:
        process.kill()
    assert process.returncode == 0
    return text


def test_import_loads_no_heavy_modules():
    heavy = {"numba", "numpy", "sklearn", "pandas", "torch", "pyiqa", "dask", "matplotlib"}
    assert (
        read_stdout(start_python(f"import sys, texturekit; print(sys.modules.keys() & {heavy})"))
        == "set()"
    )


def test_descriptor_works_with_unwritable_cache_and_jit_disabled(tmp_path):
    """Regular files occupy the cache directories' paths, which blocks root too."""
    package = shutil.copytree(
        Path(tk.__file__).parent,
        tmp_path / "texturekit",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for directory in {path.parent for path in package.rglob("*.py")}:
        (directory / "__pycache__").touch()
    unwritable = str(package / "__pycache__" / "cache")
    environment = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], unwritable)
    program = DESCRIBE_FLAT_IMAGE.format("u1") + "; print(tk.__file__)"
    stdout = read_stdout(
        start_python(program, PYTHONPATH=str(tmp_path), NUMBA_DISABLE_JIT="1", **environment)
    )
    assert stdout.split() == ["8", str(package / "__init__.py")]


def test_concurrent_cold_starts_fill_reusable_cache(tmp_path):
    cache, dtypes = {"NUMBA_CACHE_DIR": str(tmp_path)}, ("u1", "f8")
    assert [
        read_stdout(p)
        for p in [start_python(DESCRIBE_FLAT_IMAGE.format(t), **cache) for t in dtypes]
    ] == ["8", "8"]
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")}
    assert written
    assert read_stdout(
        start_python("; ".join(map(DESCRIBE_FLAT_IMAGE.format, dtypes)), **cache)
    ).split() == ["8", "8"]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")} == written


def test_changed_callee_invalidates_cache(tmp_path):
    package = shutil.copytree(
        Path(tk.__file__).parent,
        tmp_path / "texturekit",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert read_stdout(start_python(DESCRIBE_FLAT_IMAGE.format("u1"), **environment)) == "8"
    rules = package / "descriptors/patterns/rules.py"
    source, match_count = re.subn(r"signs, excess, 0.0", "signs, excess, 1.0", rules.read_text())
    assert match_count
    rules.write_text(source)
    assert read_stdout(start_python(DESCRIBE_FLAT_IMAGE.format("u1"), **environment)) == "0"


@needs_fork
def test_forked_children_work_after_threaded_transform():
    program = """
import multiprocessing, warnings, numpy as np, texturekit as tk
warnings.simplefilter("error", UserWarning)
images, lbp = np.random.default_rng(0).integers(0, 256, (8, 20, 20), np.uint8), tk.LBP(n_jobs=2)
expected = lbp.transform(images)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(all((rows == expected).all() for rows in pool.map(lbp.transform, [images] * 2)))
"""
    assert read_stdout(start_python(program)) == "True"


def test_descriptor_is_thread_safe():
    clbp, patches = tk.CLBP(), skimage.data.grass().reshape(16, 32, 512)
    rows = joblib.Parallel(4, prefer="threads")(joblib.delayed(clbp)(patch) for patch in patches)
    np.testing.assert_array_equal(rows, clbp.transform(patches))


@needs_fork
def test_child_forked_during_compilation_can_compile():
    program = """
import os, signal, threading, time, numpy as np, texturekit as tk
from numba.core.compiler_lock import global_compiler_lock
lbp, compiling = tk.LBP(), threading.Event()
threading.Thread(target=global_compiler_lock(lambda: (compiling.set(), time.sleep(0.5)))).start()
compiling.wait()
if not os.fork():
    signal.alarm(120)
    os._exit(lbp(np.zeros((5, 5), np.uint8)).argmax())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert read_stdout(start_python(program)) == "8"


@needs_fork
def test_data_loader_workers_match_parent():
    program = """
import numpy as np, texturekit as tk
from torch.utils.data import DataLoader
images = np.random.default_rng(0).integers(0, 256, (8, 20, 20), np.uint8)
both = tk.Concat([tk.LBP(), tk.Moments()], n_jobs=2)
options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 200}
loader = DataLoader(images, 4, collate_fn=both.transform, **options)
before, own, after = np.vstack(list(loader)), both.transform(images), np.vstack(list(loader))
print(np.array_equal(before, own), np.array_equal(after, own))
"""
    assert read_stdout(start_python(program)) == "True True"


def test_joblib_workers_accept_read_only_arrays():
    program = """
import joblib, numpy as np, texturekit as tk
images, lbp = np.random.default_rng(0).integers(0, 256, (4, 20, 20), np.uint8), tk.LBP()
rows = joblib.Parallel(2, max_nbytes=0)(joblib.delayed(lbp)(image) for image in images)
print(np.array_equal(rows, lbp.transform(images)))
"""
    assert read_stdout(start_python(program)) == "True"


def test_first_import_and_call_are_thread_safe():
    program = """
import threading, numpy as np, texturekit as tk
from concurrent.futures import ThreadPoolExecutor
image = np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
names = ["LBP", "CLBP", "GLCM", "Moments"] * 2
barrier = threading.Barrier(len(names))
def describe(name):
    barrier.wait()
    return getattr(tk, name)()(image)
rows = list(ThreadPoolExecutor(len(names)).map(describe, names))
print(all(np.array_equal(row, getattr(tk, name)()(image)) for name, row in zip(names, rows)))
"""
    assert read_stdout(start_python(program)) == "True"

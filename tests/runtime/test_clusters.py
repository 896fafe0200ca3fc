"""Tests on a local two-process cluster, whose working directory differs from the client's."""

import os
import pickle
import signal
import socket
import sys
from pathlib import Path

import dask
import dask.array as da
import distributed
import numpy as np
import pandas as pd
import pytest
import skimage.data
import tifffile

import texturekit as tk
from tests.patch_datasets import make_patch_dataset, save_class_directories, to_12_bit
from texturekit import cli
from texturekit._image import loader
from texturekit._image.value_range import RangePolicy
from texturekit.evaluation.sources import ImageSource

IMAGE = skimage.data.gravel()[:90, :120]


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, silence_logs=50, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def paths(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_class_directories(Path("photos"), make_patch_dataset(6), to_12_bit)


def disable_local_reads(monkeypatch):
    monkeypatch.delattr(loader, "read_input_file")


def test_workers_read_files_and_client_warns_once(client, paths, monkeypatch):
    image = to_12_bit(IMAGE)
    items = [*paths, (image, 0 * image), image, (image, 0 * image)]
    with pytest.warns(tk.TextureWarning):
        expected = tk.GLCM().fit_transform(items)
    disable_local_reads(monkeypatch)
    with tk.use_cluster(client), pytest.warns(tk.TextureWarning, match="18, image 20") as caught:
        np.testing.assert_array_equal(tk.GLCM().fit_transform(items), expected)
    assert len(caught) == 1


def test_local_descriptor_class_runs_on_workers_only_inside_use_cluster(client):
    class ProcessId(tk.Descriptor):
        def feature_names(self):
            return ["id"]

        def describe(self, image):
            return [os.getpid()]

    stack = np.zeros((16, 8, 8))
    with tk.use_cluster(client.scheduler.address):
        assert set(ProcessId().transform(stack).flat) <= set(client.run(os.getpid).values())
        assert os.getpid() not in ProcessId().map(stack[0], 2)
    assert set(ProcessId().transform(stack).flat) == {os.getpid()}


def test_worker_error_names_file(client, paths):
    with tk.use_cluster(client), pytest.raises(tk.ImageReadError, match=r"gone\.png"):
        tk.LBP().transform([*paths, "gone.png"])


def test_evaluate_on_cluster_matches_local(client, paths, monkeypatch):
    data = tk.datasets.load_folder("photos", tile=16)
    study = data, ["ltp", lambda pixels: pixels.std()]
    options = {"cv": "half", "degradations": "noise:psnr=20"}
    with pytest.warns(tk.TextureWarning, match="clipped") as local_warnings:
        expected = tk.evaluate(*study, **options).predictions()
    disable_local_reads(monkeypatch)
    with tk.use_cluster(client), pytest.warns(tk.TextureWarning) as remote_warnings:
        pd.testing.assert_frame_equal(tk.evaluate(*study, **options).predictions(), expected)
    assert [str(each.message) for each in remote_warnings] == [
        str(each.message) for each in local_warnings
    ]


def test_pickled_item_excludes_dataset():
    data = tk.Dataset(np.zeros((1000, 32, 32), np.uint8), np.arange(1000) % 2)
    assert (
        len(pickle.dumps(ImageSource(data, 0, RangePolicy(), -1).get_named_items(np.array([5]))))
        < 2 * 32 * 32
    )


def test_commands_accept_scheduler(client, paths, monkeypatch):
    tifffile.imwrite("cells.tif", np.kron([[1, 2]], np.ones((32, 16))).astype(np.uint8))
    np.save("scene.npy", IMAGE)
    Path("photos/grass/bad.png").touch()
    lines = {
        "extract photos -d ltp --skip-unreadable -o {}.csv": "{}.csv",
        "extract photos -d ltp --skip-unreadable --labels cells.tif -o {}1.csv": "{}1.csv",
        "evaluate photos -d ltp --skip-unreadable -o {}": "{}/per-class.csv",
        "map scene.npy -w 7 -o {}.tif": "{}.tif",
    }
    for line in lines:
        assert cli.run(line.format("local").split()) == 0
    disable_local_reads(monkeypatch)
    for line, file in lines.items():
        arguments = [*line.format("remote").split(), "--scheduler", client.scheduler.address]
        with distributed.get_task_stream(client) as stream:
            assert cli.run(arguments) == 0
        assert stream.data
        if file.endswith(".tif"):
            np.testing.assert_allclose(
                *map(tifffile.imread, ("remote.tif", "local.tif")), 1e-5, 1e-6
            )
        else:
            assert Path(file.format("remote")).read_text() == Path(file.format("local")).read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("route", ["transform", "map", "lazy map"])
def test_killed_worker_does_not_change_result(client, tmp_path, route):
    pid_file, client_pid = tmp_path / "killed", os.getpid()

    class WorkerKiller(tk.Moments):
        """Kills the first worker that sees a pixel of 255, which loses its stored results."""

        describe_windows = tk.Descriptor.describe_windows

        def describe_many(self, images):
            should_kill = any(image.pixels.max() == 255 for image in images)
            if should_kill and os.getpid() != client_pid and not pid_file.exists():
                pid_file.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return super().describe_many(images)

    client.wait_for_workers(2)
    image = IMAGE.clip(0, 254)
    image[50, 60] = 255
    if route == "lazy map":
        actual = client.compute(WorkerKiller().map(da.from_array(image, 20), 5)).result()
    else:
        with tk.use_cluster(client):
            actual = (
                WorkerKiller().map(image, 5)
                if route == "map"
                else WorkerKiller().transform(np.split(image, 45))
            )
    expected = (
        WorkerKiller().transform(np.split(image, 45))
        if route == "transform"
        else WorkerKiller().map(image, 5)
    )
    np.testing.assert_array_equal(actual, expected)
    assert int(pid_file.read_text()) not in client.run(os.getpid).values()


def test_fitting_range_raises_no_worker_error(client, paths):
    address = client.scheduler.address
    with distributed.get_task_stream(client) as stream:
        assert (
            cli.run(["extract", "photos", "-d", "ltp", "-o", "a.csv", "--scheduler", address]) == 0
        )
    assert {task["status"] for task in stream.data} == {"OK"}


def test_unreachable_scheduler_prints_one_line(paths, capsys):
    with (
        socket.socket() as unlistening,
        dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}),
    ):
        unlistening.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unlistening.getsockname())
        assert cli.run(["extract", "photos", "-o", "a.csv", "--scheduler", address]) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert address in error
    assert not Path("a.csv").exists()


def test_missing_dask_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[dask\]"), tk.use_cluster("anything"):
        pass

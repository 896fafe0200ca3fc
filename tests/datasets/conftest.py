import pooch
import pytest

from tests.dataset_files import write_files


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache for each test, and downloads from this machine only."""
    monkeypatch.setenv("TEXTUREKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    fetch = pooch.HTTPDownloader.__call__

    def fetch_locally(self, url, *arguments):
        assert url.startswith("http://127.0.0.1:")
        return fetch(self, url, *arguments)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", fetch_locally)
    return tmp_path / "cache"


@pytest.fixture(params=["data", "data.tar.gz", "data.zip"])
def write_dataset(request, tmp_path):
    """Write files as a directory, and as each common kind of archive."""
    return lambda files: write_files(tmp_path / request.param, files)

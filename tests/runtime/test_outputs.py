import pytest

from texturekit._runtime.outputs import check_writable, write_atomically


def test_write_atomically_creates_file_on_completion(tmp_path):
    path = tmp_path / "new" / "table.csv"
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("rows")
        assert not path.exists()
    assert [each.read_text() for each in path.parent.iterdir()] == ["rows"]


def test_interrupted_write_preserves_file_and_removes_temporary(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")

    def write_file():
        with write_atomically(path, overwrite=True) as temporary_path:
            temporary_path.write_text("partial")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_file()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_write_atomically_preserves_concurrently_created_file(tmp_path):
    path = tmp_path / "table.csv"

    def write_file():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("new")
            path.write_text("concurrent")

    with pytest.raises(FileExistsError):
        write_file()
    assert path.read_text() == "concurrent"


def test_check_writable_rejects_invalid_paths(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path / "missing")
    with pytest.raises(NotADirectoryError, match="file is not a directory"):
        check_writable([tmp_path / "file" / "out" / "table.csv"])
    with pytest.raises(IsADirectoryError):
        check_writable([tmp_path], overwrite=True)
    with pytest.raises(FileExistsError, match="--overwrite"):
        check_writable([tmp_path / "link"])


def test_overwriting_preserves_the_mode_and_a_symbolic_link(tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with write_atomically(link, overwrite=True) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)

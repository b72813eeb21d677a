"""An output that is replaced keeps what its owner set up around it."""

import os
import stat
from pathlib import Path

import pytest

from evalspark import InputError
from evalspark._io.access import require_writable
from evalspark._io.files import write_file
from evalspark._io.staging import StagedFolder


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o440], ids=oct)
def test_a_replaced_file_keeps_its_mode_and_not_its_time(mode):
    Path("out.csv").touch()
    os.chmod("out.csv", mode)
    os.utime("out.csv", (0, 0))
    write_file("out.csv", "new")
    assert (Path("out.csv").read_text(), mode_of("out.csv"), os.listdir()) == ("new", mode, ["out.csv"])
    assert os.stat("out.csv").st_mtime > 0


def test_a_link_stays_a_link_whether_or_not_its_file_exists():
    os.mkdir("site")
    os.symlink("site/report.html", "latest.html")
    for content in ("first", "second"):
        write_file("latest.html", content)
        assert (os.readlink("latest.html"), Path("site/report.html").read_text()) == ("site/report.html", content)


def test_the_trial_of_a_link_is_where_it_leads():
    Path("file").touch()
    os.symlink("file/report.html", "latest.html")
    with pytest.raises(InputError, match="Cannot write latest"):
        require_writable(["latest.html"])


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe.csv")
    reader = os.open("pipe.csv", os.O_RDONLY | os.O_NONBLOCK)
    require_writable(["pipe.csv"])
    write_file("pipe.csv", "rows")
    assert (os.read(reader, 10), Path("pipe.csv").is_fifo()) == (b"rows", True)
    os.close(reader)


def test_a_staged_file_and_folder_keep_the_modes_and_links_of_those_they_replace():
    write_file("out/fold_0/part", "old")
    write_file("kept.json", "old")
    os.symlink("../kept.json", "out/manifest.json")
    os.chmod("out/manifest.json", 0o600)
    os.chmod("out/fold_0", 0o700)
    folder = StagedFolder("out")
    with folder.staged():
        for name in ("manifest.json", "fold_0/part"):
            write_file(f"out/{folder.staging}/{name}", "new")
        for entry in folder.entries():
            folder.delete(entry)
            folder.move_in(entry.base_name)
    assert (mode_of("out/manifest.json"), mode_of("out/fold_0")) == (0o600, 0o700)
    assert Path("out/fold_0/part").read_text() == Path("kept.json").read_text() == "new"

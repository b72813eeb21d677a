import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository with a copy of what the package is built from."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "evalspark", folder / "evalspark", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    identity = [
        "-c",
        "user.name=evalspark tests",
        "-c",
        "user.email=tests@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy the source"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", folder, source], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def python_without_evalspark(tmp_path_factory):
    """Makes an environment that borrows this one's packages: those named, or all but evalspark."""

    def make(packages=None):
        folder = tmp_path_factory.mktemp("environment")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        target = next(folder.glob("lib/*/site-packages"))
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "evalspark" not in entry.name and (packages is None or entry.name.startswith(packages)):
                (target / entry.name).symlink_to(entry)
        python = folder / "bin" / "python"
        assert subprocess.run([python, "-I", "-c", "import evalspark"], capture_output=True).returncode
        return python

    return make

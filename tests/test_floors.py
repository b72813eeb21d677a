"""The oldest versions that the package accepts are the ones that `make test-oldest` runs."""

import re
from pathlib import Path

from packaging.version import Version

ROOT = Path(__file__).parents[1]


def versions(pattern, text):
    return {name.lower(): Version(version) for name, version in re.findall(pattern, text, re.MULTILINE)}


def test_the_oldest_stack_pins_every_floor():
    # Python 3.10 has no TOML parser.
    project = (ROOT / "pyproject.toml").read_text().partition("\n[project]")[2]
    floors = versions(r'"([\w-]+)(?:\[[\w,]+\])?>=([\d.]+)', project)
    pins = versions(r"^([\w-]+)==(\S+)", (ROOT / "constraints" / "oldest.txt").read_text())
    assert "pyarrow" in floors
    # Delta's connector, which the storage tests run on this stack, needs a later patch of Spark 3.5.
    assert pins["pyspark"].release[:2] == floors.pop("pyspark").release
    assert {name: pins.get(name) for name in floors} == floors

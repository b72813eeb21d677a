"""Read what `record.py` wrote, and find where today's package departs from it."""

import gzip
import json
import math
import pickle
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"


@dataclass(frozen=True)
class Release:
    """One release's recording."""

    version: str

    @property
    def folder(self):
        return RECORDED / self.version

    @property
    def results(self):
        """The names of the results that it stored, each as JSON and as a pickle."""
        return sorted({path.name.removesuffix(".pickle.gz") for path in self.folder.glob("*.pickle.gz")} - {"parts"})

    def read(self, name):
        plain = self.folder / name
        return plain.read_bytes() if plain.exists() else gzip.decompress((self.folder / f"{name}.gz").read_bytes())

    def text(self, name):
        return self.read(f"{name}.json").decode()

    @cache  # noqa: B019 (releases last as long as the process)
    def recorded(self, name):
        return json.loads(self.text(name))

    def unpickled(self, name):
        with warnings.catch_warnings():
            # scikit-learn warns about a model from another version of itself.
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")
            return pickle.loads(self.read(f"{name}.pickle"))

    def __str__(self):
        return self.version


RELEASES = [Release("0.1.0"), Release("0.2.0")]
STORED_RESULTS = [(release, name) for release in RELEASES for name in release.results]
# Other tests take their samples from the first release.
recorded, unpickled = RELEASES[0].recorded, RELEASES[0].unpickled


def departures(released, today, ignoring=(), path=""):
    """What is lost or changed, as a list of sentences. A mapping may gain keys, and nothing else may differ."""
    if isinstance(released, dict) and isinstance(today, dict):
        keys = [key for key in released if key not in ignoring]
        lost = [f"{path}/{key} is gone" for key in keys if key not in today]
        pairs = [(key, released[key], today[key]) for key in keys if key in today]
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        lost, pairs = [], zip(range(len(today)), released, today, strict=True)
    else:
        return [] if _same(released, today) else [f"{path} was {released!r:.200} and is {today!r:.200}"]
    return lost + [found for key, old, new in pairs for found in departures(old, new, ignoring, f"{path}/{key}")]


def _same(released, today):
    if isinstance(released, float) and isinstance(today, float):
        # The oldest SciPy gives the quantiles of t to about eight digits.
        return math.isclose(released, today, rel_tol=1e-7, abs_tol=1e-12)
    return released == today

"""The private names that released pickles hold stay loadable."""

import io
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import evalspark as es
from evalspark._core import old_pickles
from tests.release.recording import RELEASES

# These are the modules and classes of the releases. They do not change when the code does.
FROZEN = {
    "_core.bins": ["Bins"],
    "_explain.change.result": ["Change", "ChangeHeader"],
    "_explain.drift.result": ["Bin", "ColumnDrift", "Drift"],
    "_explain.weak.result": ["SearchScope", "WeakSlice", "WeakSlices"],
    "_nightly.context": ["Context"],
    "_nightly.explanations": ["Explanation"],
    "_nightly.gate_config": ["Gate"],
    "_nightly.outcome": ["NightlyRun"],
    "_nightly.verdicts": ["Check", "GateOutcome"],
    "_core.notes": ["Note", "NoteKind"],
    "_results.comparison": ["Comparison"],
    "_results.curves": ["OperatingPoint"],
    "_results.evaluation": ["Baseline", "CalibrationRatio", "Evaluation", "Header"],
    "_results.slices": ["Slice"],
    "_results.split_check": ["Finding", "Shift", "SplitCheck"],
    "_results.stored": ["Header"],
    "_selection.diagnosis": ["Diagnosis", "Finding", "Symptom"],
    "_selection.results": ["Boundary", "CrossValidation", "LearningCurve", "Search"],
    "splits._bootstrap": ["Bootstrap"],
    "splits._hashed": ["Holdout", "KFold"],
    "splits._leave_one_out": ["LeaveOneOut"],
    "splits._timed": ["MovingWindow", "TimeHoldout"],
}
FROZEN_NAMES = {(f"evalspark.{module}", name) for module, names in FROZEN.items() for name in names}


def pickle_naming(module, name):
    return f"c{module}\n{name}\n.".encode()


def private_names_in(pickled):
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Spy(io.BytesIO(pickled)).load()
    return {(module, name) for module, name in named if module.startswith("evalspark") and "._" in module}


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_the_list_has_every_private_name_in_the_recorded_pickles():
    pickles = [release.read(f"{name}.pickle") for release in RELEASES for name in [*release.results, "parts"]]
    assert set().union(*map(private_names_in, pickles)) == FROZEN_NAMES


def test_a_part_of_a_result_that_is_pickled_alone_freezes_no_new_name():
    # A threshold or a diagnosis has no public name. If its class moves, set its `__module__` to the frozen one.
    assert private_names_in(pickle.dumps(RELEASES[-1].unpickled("parts"))) <= FROZEN_NAMES


def test_only_frozen_names_are_redirected():
    assert {tuple(f"evalspark.{old}".split(":")) for old in old_pickles.MOVED} <= FROZEN_NAMES


def test_a_process_that_has_not_imported_evalspark_finds_every_name():
    program = "import pickle, sys; print(sum(callable(pickle.loads(each.encode())) for each in sys.argv[1:]))"
    pickles = [pickle_naming(*each).decode() for each in sorted(FROZEN_NAMES)]
    root = Path(es.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", program, *pickles], cwd=root, capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", f"{len(FROZEN_NAMES)}\n")


def test_a_class_is_found_after_its_whole_package_has_gone(monkeypatch):
    monkeypatch.setitem(old_pickles.MOVED, "_gone.results:Old", "evalspark:Evaluation")
    try:
        assert pickle.loads(pickle_naming("evalspark._gone.results", "Old")) is es.Evaluation
        with pytest.raises(AttributeError, match="Other"):
            pickle.loads(pickle_naming("evalspark._gone.results", "Other"))
        with pytest.raises(ModuleNotFoundError):
            pickle.loads(pickle_naming("evalspark._gone.other", "Old"))
    finally:
        del sys.modules["evalspark._gone.results"], sys.modules["evalspark._gone"], es._gone

"""Each family's estimator under each setting of its grid."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evalspark._core.errors import InputError, suggestion
from evalspark._selection.candidates.grids import require_few_candidates, settings_of


@dataclass(frozen=True, eq=False)
class Candidate:
    """`params` is keyed by name, for people. `setting` is keyed as the estimator wants it."""

    name: str
    estimator: Any
    params: dict[str, Any] = field(default_factory=dict)
    setting: dict[Any, Any] = field(default_factory=dict)
    fraction: float = 1.0
    """The share of each fold's training rows to fit on."""

    @property
    def distributed(self) -> bool:
        """Whether the estimator is MLlib's, and so trains on the whole cluster."""
        return is_mllib(type(self.estimator))

    @property
    def gives_scores(self) -> bool:
        if self.distributed:
            return bool(_predictor(self.estimator).hasParam("rawPredictionCol"))
        return hasattr(self.estimator, "predict_proba") or hasattr(self.estimator, "decision_function")

    def build(self) -> Any:
        """A fresh, unfitted estimator. A value that the estimator rejects raises here or in `fit`."""
        if self.distributed:
            typed = {param: param.typeConverter(value) for param, value in self.setting.items()}
            return self.estimator.copy(typed)
        from sklearn.base import clone

        return clone(self.estimator).set_params(**clone(self.setting, safe=False))


def is_mllib(kind: type, base: str = "Estimator") -> bool:
    """It imports nothing: a class of MLlib's can exist only if the user has imported that."""
    return "pyspark.ml" in sys.modules and issubclass(kind, getattr(sys.modules["pyspark.ml"], base))


def _predictor(estimator: Any) -> Any:
    """The step of a pipeline that predicts, or else the estimator itself."""
    if not is_mllib(type(estimator)):
        return estimator.steps[-1][1] if hasattr(estimator, "named_steps") else estimator
    from evalspark._selection.mllib.stages import predictor_of

    return predictor_of(estimator)


def is_sklearn_style(estimator: object, answers: str = "predict") -> bool:
    """True for such a class as well as for its instances."""
    return all(callable(getattr(estimator, method, None)) for method in ("fit", answers, "get_params", "set_params"))


def single(estimator: Any) -> Candidate:
    """The estimator as it is, named after its last step."""
    _check_estimator(estimator)
    return Candidate(type(_predictor(estimator)).__name__, estimator)


def candidates_of(estimators: object, grid: object, trials: int | None, seed: int) -> list[Candidate]:
    """`estimators` is one estimator, or maps names to an estimator or to a pair of estimator and grid."""
    if not isinstance(estimators, Mapping):
        families = {single(estimators).name: (estimators, grid)}
    elif grid is not None:
        raise InputError("With several families, each has its own grid: {'name': (estimator, grid)}. Leave grid= out.")
    else:
        families = {str(name): _pair(name, family) for name, family in estimators.items()}
    found = []
    for name, (estimator, its_grid) in families.items():
        _check_estimator(estimator)
        found += [_candidate(name, estimator, setting) for setting in settings_of(its_grid, trials, seed)]
    if not found:
        raise InputError("There is nothing to tune. Give at least one family, as in {'name': (estimator, grid)}.")
    require_few_candidates(len(found))
    return found


def _pair(name: object, family: object) -> tuple[object, object]:
    if not isinstance(family, tuple | list):
        return family, None
    if len(family) != 2:
        raise InputError(f"The family {name!r} must be an estimator or a pair (estimator, grid).")
    return family[0], family[1]


def _check_estimator(estimator: object) -> None:
    if inspect.isclass(estimator):
        raise InputError(f"{estimator.__name__} is a class. Pass an instance of it: {estimator.__name__}().")
    if is_mllib(type(estimator), "Transformer"):
        raise InputError(f"{type(estimator).__name__} is already fitted, or never is. Pass an MLlib Estimator.")
    if is_mllib(type(estimator)):
        _predictor(estimator)
    elif not is_sklearn_style(estimator):
        raise InputError(
            f"{type(estimator).__name__} is not an estimator. Pass an MLlib Estimator or Pipeline, or an object with "
            "scikit-learn's fit, predict, get_params and set_params."
        )


def _candidate(name: str, estimator: Any, setting: dict[Any, Any]) -> Candidate:
    if is_mllib(type(estimator)):
        from evalspark._selection.mllib.stages import find_param

        found = [(find_param(estimator, key), value) for key, value in setting.items()]
        params = {title: value for (title, _), value in found}
        return Candidate(name, estimator, params, {param: value for (_, param), value in found})
    known = estimator.get_params()
    for key in setting:
        # A grid that replaces a pipeline's step may also set the parameters of the replacement.
        if key not in known and not any(str(key).startswith(f"{other}__") for other in setting):
            nested = [full for full in known if full.endswith(f"__{key}")]
            hint = f"Did you mean {nested[-1]!r}?" if nested else suggestion(key, known)
            raise InputError(f"{type(estimator).__name__} has no parameter {key!r}. {hint}")
    return Candidate(name, estimator, setting, setting)

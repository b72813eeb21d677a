"""Turn a grid into the list of parameter settings to try."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from evalspark._core.errors import InputError

MAX_CANDIDATES = 10_000

Setting = dict[Any, Any]
# A parameter's values: all of them, or a way to draw one.
Choices = Sequence[Any] | Callable[[random.Random], Any]


def settings_of(grid: object, trials: int | None = None, seed: int = 0) -> list[Setting]:
    """Every combination in `grid`, or `trials` of them drawn at random. `grid` is a mapping or a list of mappings."""
    blocks = [{}] if grid is None else [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(blocks, list | tuple) or not blocks or not all(isinstance(block, Mapping) for block in blocks):
        raise InputError(f"grid must map parameter names to values, as in {{'alpha': [0.1, 1]}}, not {grid!r}.")
    spaces = [{name: _choices_of(name, values) for name, values in block.items()} for block in blocks]
    generator = random.Random(seed)
    drawn = [name for space in spaces for name, choices in space.items() if callable(choices)]
    if drawn:
        if trials is None:
            raise InputError(
                f"The grid gives a distribution for {_title(drawn[0])}. Pass trials= for a random search, or list "
                "the values."
            )
        require_few_candidates(trials)
        settings = [_draw(generator.choice(spaces), generator) for _ in range(trials)]
        return list({repr(setting): setting for setting in settings}.values())
    listed = [{name: choices for name, choices in space.items() if not callable(choices)} for space in spaces]
    sizes = [math.prod(len(choices) for choices in space.values()) for space in listed]
    total = sum(sizes)
    require_few_candidates(min(total, trials or total))
    # Combinations are numbered, so that a random search never lists a huge grid.
    chosen = set(range(total)) if trials is None or trials >= total else set()
    while len(chosen) < min(total, trials or total):
        chosen.add(generator.randrange(total))
    return [_nth(listed, sizes, number) for number in sorted(chosen)]


def _title(name: object) -> str:
    """MLlib grids may be keyed by Param objects."""
    return repr(getattr(name, "name", name))


def require_few_candidates(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise InputError(
            f"The search has {count:,} candidates and the limit is {MAX_CANDIDATES:,}. Use fewer values, or a random "
            "search such as trials=50."
        )


def _choices_of(name: object, values: Any) -> Choices:
    if isinstance(values, Mapping):
        if "step" in values or "start" in values or "stop" in values:
            return _steps(name, values)
        if "low" in values or "high" in values:
            return _interval(name, values)
    if hasattr(values, "rvs"):
        return lambda generator: _plain(values.rvs(random_state=generator.randrange(2**32)))
    if not isinstance(values, list | tuple | range | np.ndarray):
        return [_plain(values)]
    if len(values) == 0:
        raise InputError(f"The grid has no values for {_title(name)}. Give at least one, or leave it out.")
    return values if isinstance(values, range) else [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _finite(*values: object) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value) for value in values)


def _steps(name: object, spec: Mapping[str, Any]) -> Sequence[Any]:
    """From start to stop, both included."""
    bounds = [_plain(spec.get(key)) for key in ("start", "stop", "step")]
    if len(spec) != 3 or not _finite(*bounds) or bounds[2] <= 0 or bounds[1] < bounds[0]:
        raise InputError(
            f"The range for {_title(name)} is {dict(spec)!r}. Give three numbers, with stop at or above start and a "
            "step above 0, as in {'start': 2, 'stop': 10, 'step': 2}."
        )
    if all(isinstance(bound, int) for bound in bounds):
        return range(bounds[0], bounds[1] + 1, bounds[2])
    # In binary arithmetic, three steps of 0.1 overshoot 0.3 and would lose it.
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)
    count = int((stop - start) / step) + 1
    if count > 100 * MAX_CANDIDATES:
        raise InputError(f"The range for {_title(name)} has {count:,} values. Use a larger step.")
    return [float(start + step * index) for index in range(count)]


def _interval(name: object, spec: Mapping[str, Any]) -> Callable[[random.Random], Any]:
    """Uniform from low to high, or uniform in the logarithm. Whole bounds give whole numbers."""
    low, high, log = _plain(spec.get("low")), _plain(spec.get("high")), spec.get("log", False)
    if set(spec) - {"low", "high", "log"} or not _finite(low, high) or high <= low or (log and low <= 0):
        raise InputError(
            f"The distribution for {_title(name)} is {dict(spec)!r}. Give two numbers with high above low (and low "
            "above 0 on a log scale), as in {'low': 0.001, 'high': 10.0, 'log': True}."
        )
    whole = isinstance(low, int) and isinstance(high, int)

    def draw(generator: random.Random) -> float:
        top = high + 1 if whole else high
        value = low * (top / low) ** generator.random() if log else generator.uniform(low, top)
        return min(math.floor(value) if whole else value, high)

    return draw


def _draw(space: Mapping[Any, Choices], generator: random.Random) -> Setting:
    return {
        name: choices(generator) if callable(choices) else generator.choice(choices) for name, choices in space.items()
    }


def _nth(spaces: Sequence[Mapping[Any, Sequence[Any]]], sizes: Sequence[int], number: int) -> Setting:
    """One combination by its position. The last parameter varies fastest, as in nested loops."""
    block = 0
    while number >= sizes[block]:
        number -= sizes[block]
        block += 1
    setting = {}
    for name, choices in reversed(list(spaces[block].items())):
        number, position = divmod(number, len(choices))
        setting[name] = choices[position]
    return {name: setting[name] for name in spaces[block]}

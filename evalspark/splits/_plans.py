"""What a splitter decides, as plain data that either engine applies to the rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from typing import Any

from evalspark._tasks.columns import DataColumn
from evalspark.splits._keys import SPAN
from evalspark.splits._windows import WindowPlan

# A row's role in a fold is one of these, or else its number of copies in train.
TEST, VALIDATION = -1, -2

# The Poisson(1) distribution function, from exact series so that no maths library can move a bound.
_INVERSE_E = sum(Fraction((-1) ** term, math.factorial(term)) for term in range(30))
POISSON_CUTS = [int(total * SPAN) for total in accumulate(_INVERSE_E / math.factorial(count) for count in range(17))]

Ranges = list[tuple[int, int, int, int]]
"""A class, its lowest and highest draw in a range, and the part that takes them. A class's ranges are in order."""


@dataclass(frozen=True)
class Strata:
    """A row's class is the fingerprint of its value in `column` or, with `bin_starts`, its bin. Null is bin -1."""

    column: str
    bin_starts: Sequence[float] | None = None


@dataclass(frozen=True)
class ShareDeal:
    """Each part takes a stretch of the draws, as long as its share."""

    salted: int
    repeat: int
    shares: Sequence[Fraction]

    @property
    def cuts(self) -> list[int]:
        """The first draw of each part but the first."""
        return [math.ceil(share * SPAN) for share in accumulate(self.shares[:-1])]


@dataclass(frozen=True)
class ClassDeal:
    """Each part takes a range of draws from each class."""

    salted: int
    repeat: int
    strata: Strata
    ranges: Ranges


@dataclass(frozen=True)
class Pooling:
    """A key's cell is its draw, or the remainder of that by `count`."""

    salted: int
    repeat: int
    count: int | None


@dataclass(frozen=True)
class CellDeal:
    """Each cell goes to the part that is listed for it. With no `cells`, the list is of the keys' fingerprints."""

    cells: Pooling | None
    part_of: Mapping[int, int]


Deal = ShareDeal | ClassDeal | CellDeal


@dataclass(frozen=True)
class PartsPlan:
    """Every row is dealt into one of some numbered parts, once for each repeat.

    If the plan `rotates`, each part is the test set in turn. Otherwise it is a holdout: part 0 is the test set, the
    last part trains, and any between them validates.
    """

    deals: Sequence[Deal]
    parts: int
    rotates: bool
    details: Sequence[Mapping[str, Any]] = ()

    @property
    def names(self) -> list[str]:
        repeats = [f"repeat_{repeat}" for repeat in range(len(self.deals))]
        if not self.rotates:
            return repeats if len(repeats) > 1 else ["holdout"]
        prefixes = [f"{repeat}_" for repeat in repeats] if len(repeats) > 1 else [""]
        return [f"{prefix}fold_{part}" for prefix in prefixes for part in range(self.parts)]

    def locate(self, fold: int) -> tuple[int, int, int | None]:
        """A fold's repeat, the part that it tests, and any part that validates. The other parts train."""
        if self.rotates:
            return fold // self.parts, fold % self.parts, None
        return fold, 0, 1 if self.parts == 3 else None


@dataclass(frozen=True)
class BootstrapPlan:
    """In each round, a key has a copy in train for each of POISSON_CUTS up to its draw. With none, it is tested."""

    salted: int
    rounds: int

    @property
    def names(self) -> list[str]:
        return [f"round_{index}" for index in range(self.rounds)]


@dataclass(frozen=True)
class LastRowsPlan:
    """A row is tested if fewer than `n` rows of its key are later."""

    time: DataColumn
    n: int

    names = ("holdout",)


Plan = PartsPlan | BootstrapPlan | WindowPlan | LastRowsPlan

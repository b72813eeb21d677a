"""The Poisson bootstrap."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from evalspark._core.errors import InputError, counted
from evalspark.splits._keys import SPAN, KeyNames, draw, salt
from evalspark.splits._plans import POISSON_CUTS, BootstrapPlan, ShareDeal
from evalspark.splits._questions import KeyedRows
from evalspark.splits._splitter import Splitter, require_seed, require_whole

_FIRST_ROWS = 10_000
_ENOUGH_KEYS = 200


@dataclass(frozen=True)
class Bootstrap(Splitter):
    """In each round, train on a Poisson(1) number of copies of each key, and test on the 36.8% that drew none.

    >>> es.splits.Bootstrap(rounds=2, key="id").split(pd.DataFrame({"id": range(20)}))
    <2 folds: round_0, round_1>
    """

    rounds: int = 20
    key: KeyNames = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole(self.rounds, "rounds", 1)
        require_seed(self.seed)

    def _plan(self, rows: KeyedRows) -> BootstrapPlan:
        salted = salt("bootstrap", self.seed)
        if rounds := self._one_sided_rounds(rows, salted):
            raise InputError(
                f"Train or test would be empty in {counted(rounds, 'round')} of {self.rounds:,}. The data has "
                f"{counted(rows.count_keys()[1], 'key')} ({rows.key}): if that is few, use LeaveOneOut. If the data is "
                f"part of an earlier Bootstrap with this seed, use another seed, such as seed={self.seed + 1}."
            )
        return BootstrapPlan(salted, self.rounds)

    def _one_sided_rounds(self, rows: KeyedRows, salted: int) -> int:
        # A few keys nearly always prove that every round has both parts, which saves hashing all rows every round.
        few = np.unique(rows.first_keys(_FIRST_ROWS))[:_ENOUGH_KEYS]
        if all(0 < (draw(few, salted, index) < POISSON_CUTS[0]).sum() < len(few) for index in range(self.rounds)):
            return 0
        tested = Fraction(POISSON_CUTS[0], SPAN)
        found = rows.summarise_draws(ShareDeal(salted, 0, [tested, 1 - tested]), self.rounds)
        return sum(len(summary.used) < 2 for summary in found)

"""Tell people once. History keeps a memo of what a job has sent, and only what adds to that is news."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from evalspark._core.calendar import parse_duration, shift
from evalspark._core.errors import InputError
from evalspark._nightly import statuses
from evalspark._nightly.alert_text import Alert
from evalspark._nightly.alerts import Notify
from evalspark._nightly.history import records

_ALARMS = ["error", "fail", "warn"]
_WORST_FIRST = list(statuses.OF_VERDICT)
_DATES_REMEMBERED = 400
_MEMO = "notified"


@dataclass(frozen=True)
class NewsItem:
    """As much of one date's run as decides whether it is news."""

    date: str
    verdict: str
    status: str
    is_final: bool
    causes: list[str] = field(default_factory=list)
    """The gates that failed or warned."""

    def repeats(self, told: "NewsItem | None") -> bool:
        return told is not None and told.verdict == self.verdict and set(self.causes) <= set(told.causes)

    def ends(self, alarm: "NewsItem") -> bool:
        """A run that waits for its labels cannot show that an alarm of a final run is over."""
        is_milder = self.verdict not in ("error", "fail", alarm.verdict)
        return is_milder and self.date >= alarm.date and (self.is_final or not alarm.is_final)


class News:
    """What one start of a job has to tell. With no `store`, nothing is remembered."""

    def __init__(self, name: str, notify: Notify, store: records.Store | None) -> None:
        self._name, self._notify, self._store = name, notify, store
        # The check refuses a place that holds something else, where no memo may be written.
        stored = records.read_memo(store, name, _MEMO) if store and store.check() else None
        self._memo: dict[str, Any] = stored or {"told": [], "alarm": None}
        self._told = {each["date"]: NewsItem(**each) for each in self._memo["told"]}
        # The last alarm that was sent, until the job recovers.
        self._alarm = self._memo["alarm"] and NewsItem(**self._memo["alarm"])

    def send(self, nights: Sequence[tuple[NewsItem, Alert]], *, is_backfill: bool) -> str | None:
        """Send at most one message for all these dates. Returns what went wrong."""
        nights = sorted(nights, key=lambda night: night[0].date)
        alerts = [news for finding, alert in nights if (news := self._news_in(finding, alert))]
        if alerts and (is_backfill or len(alerts) > 1):
            alerts = [self._summary([finding for finding, _ in nights], alerts)]
        problem = self._notify.send(alerts[0] if alerts else None)
        told = [asdict(self._told[date]) for date in sorted(self._told)[-_DATES_REMEMBERED:]]
        memo = {"told": told, "alarm": self._alarm and asdict(self._alarm)}
        # What was not delivered is still news to the next run.
        if self._store and not problem and memo != self._memo:
            with suppress(InputError):
                records.write_memo(self._store, self._name, _MEMO, memo)
        return problem

    def _news_in(self, finding: NewsItem, alert: Alert) -> Alert | None:
        alarm, is_wanted = self._alarm, finding.verdict in self._notify.when
        is_repeat = finding.repeats(self._told.pop(finding.date, None))
        if is_wanted:
            self._told[finding.date] = finding
        if is_wanted and finding.verdict in _ALARMS:
            if is_repeat or self._is_quietened(finding):
                return None
            self._alarm = finding
            return alert
        if alarm and finding.ends(alarm):
            self._alarm = None
            recovery = f"Recovered: the run of {alarm.date} was reported as {alarm.status}."
            return replace(alert, lines=[recovery, *alert.lines])
        return alert if is_wanted and not is_repeat else None

    def _is_quietened(self, finding: NewsItem) -> bool:
        if not (self._notify.repeat and self._alarm and finding.repeats(self._alarm)):
            return False
        last, now = (dt.datetime.fromisoformat(f"{each.date}T00:00+00:00") for each in (self._alarm, finding))
        return last <= now < shift(last, parse_duration(self._notify.repeat, "repeat"))

    def _summary(self, findings: Sequence[NewsItem], alerts: Sequence[Alert]) -> Alert:
        counts = Counter(sorted((finding.status for finding in findings), key=statuses.WORST_FIRST.index))
        worst, *others = sorted(alerts, key=lambda alert: _WORST_FIRST.index(alert.verdict))
        lines = ["; ".join(f"{status}: {count:,}" for status, count in counts.items())]
        lines.append(f"The last date, {findings[-1].date}: {findings[-1].status}")
        lines += ["", worst.title, *worst.lines, ""] + [f"{alert.title} ({alert.lines[0]})" for alert in others]
        title = f"{self._name} {findings[0].date} to {findings[-1].date}: {next(iter(counts))}"
        return Alert(worst.verdict, title, lines, worst.report)

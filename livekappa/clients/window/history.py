"""One channel's main value over time, in memory that does not grow."""

import math
from collections import deque

import numpy as np

from livekappa.calibration.display import field_unit, headline, is_stale
from livekappa.calibration.result import Result
from livekappa.physics.arrays import Array

SPANS_S = {"1 min": 60, "10 min": 600, "1 h": 3600}
POINTS = 240  # in each span
_EVENTS_KEPT = 200

Point = tuple[float, float, float, float]  # time, value, and the ends of its 95% interval


class History:
    """Times are seconds on any steady clock. Values are in `unit`, and NaN where there was no calibration."""

    def __init__(self) -> None:
        self.name, self.unit = "stiffness", ""
        self.events: deque[tuple[float, str]] = deque(maxlen=_EVENTS_KEPT)
        self._spans: dict[int, deque[Point]] = {span_s: deque(maxlen=POINTS + 2) for span_s in SPANS_S.values()}

    def add(self, time_s: float, result: Result) -> None:
        name = headline(result)
        if name is None or result.frozen or is_stale(result):
            self.interrupt(time_s)
            return
        value = result.values[name]
        unit, size = field_unit(result, value.unit)
        if (name, unit) != (self.name, self.unit):
            self.name, self.unit = name, unit
            for points in self._spans.values():
                points.clear()
        self._append((time_s, value.value / size, value.ci95[0] / size, value.ci95[1] / size))

    def interrupt(self, time_s: float) -> None:
        """Breaks the line, so that it claims nothing for a time when nothing was measured."""
        self._append((time_s, math.nan, math.nan, math.nan))

    def mark(self, time_s: float, kind: str) -> None:
        """Notes an event. A burst of one kind counts once, so that it cannot crowd the others out."""
        if not (self.events and self.events[-1][1] == kind and time_s - self.events[-1][0] < 1):
            self.events.append((time_s, kind))

    def recent(self, now_s: float, span_s: int) -> Array:
        """Rows of time before `now_s` (negative), value, low and high."""
        rows = np.array(self._spans[span_s], dtype=float).reshape(-1, 4).T
        rows[0] -= now_s
        return rows[:, rows[0] >= -span_s]

    def _append(self, point: Point) -> None:
        """Each slot of time keeps its newest point."""
        for span_s, points in self._spans.items():
            if points and points[-1][0] * POINTS // span_s == point[0] * POINTS // span_s:
                points.pop()
            points.append(point)

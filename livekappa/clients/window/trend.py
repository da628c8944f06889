"""The stiffness over time, with its confidence band and events."""

import numpy as np
import pyqtgraph as pg

from livekappa.calibration.display import label, printable
from livekappa.clients.window.canvas import Plot, runs
from livekappa.clients.window.history import History
from livekappa.clients.window.theme import Theme, faded

_MOST_LABELS = 6
_HEADROOM = 0.15  # for the events' labels
_SYMBOLS = {"stiffness": "κ", "corner_frequency": "fc", "resonance_frequency": "f₀"}


class TrendPlot(Plot):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme)
        self._band = self.add("area", faded(theme.data, 0.3))
        self._events = self.add("line", faded(theme.muted, 0.7), 1)
        self._line, self._latest = self.add("line", theme.data, 1), self.add("dots", theme.ink, 4)
        self._labels = [
            pg.TextItem(color=theme.muted, fill=theme.card, anchor=(1.03, -0.1)) for _ in range(_MOST_LABELS)
        ]
        for text in self._labels:
            text.textItem.document().setDocumentMargin(0)
            text.setFont(self.x_axis.style["tickFont"])
            self.vb.addItem(text, ignoreBounds=True)

    def show_history(self, history: History, now_s: float, span_s: int) -> None:
        time_s, value, low, high = history.recent(now_s, span_s)
        is_known = np.isfinite(value)
        time_unit, unit_s = ("s", 1) if span_s <= 60 else ("min", 60)
        x, span = time_s / unit_s, span_s / unit_s
        self.x_axis.set_title(f"{label(history.name).capitalize()} over time ({time_unit})")
        self.show_range(0, (-span, 0.02 * span))
        self.y_axis.setOpacity(float(is_known.any()))
        self.vb.childGroup.setVisible(bool(is_known.any()))
        if not is_known.any():
            return
        self.y_axis.set_title(f"{_SYMBOLS[history.name]} ({history.unit})")
        # The first intervals after a reset are very wide, and would flatten the rest.
        half_width = max(float(np.median((high - low)[is_known])) / 2, 1e-7 * abs(value[is_known][-1]))
        least, most = np.nanmin(value) - half_width, np.nanmax(value) + half_width
        bottom, top = self.show_range(1, (least, most + _HEADROOM * (most - least)), slack=0.08)
        low, high = np.clip(low, bottom, top), np.clip(high, bottom, top)
        self._band.set_shapes(
            (np.append(x[run], x[run][::-1]), np.append(low[run], high[run][::-1])) for run in runs(is_known)
        )
        self._line.set(x, value)
        self._latest.set(x[-1:], value[-1:])
        events = [((when_s - now_s) / unit_s, kind) for when_s, kind in history.events if when_s > now_s - span_s]
        self._events.set_shapes(((when, when), (bottom, top)) for when, _ in events)
        self._label_events(events, span, top)

    def _label_events(self, events: list[tuple[float, str]], span: float, top: float) -> None:
        """Newest first, leaving out a label that would touch another or the axis."""
        room = 58 * span / max(self.vb.width(), 1)
        labelled: list[tuple[float, str]] = []
        for when, kind in reversed(events):
            if when > room - span and (not labelled or when < labelled[-1][0] - room):
                labelled.append((when, kind))
        for n, text in enumerate(self._labels):
            text.setVisible(n < len(labelled))
            if n < len(labelled):
                if text.toPlainText() != (kind := printable(labelled[n][1])):
                    text.setPlainText(kind)
                text.setPos(labelled[n][0], top)

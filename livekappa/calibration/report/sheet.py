"""A figure that is filled from the top, in inches, and cut to length afterwards."""

import textwrap
from functools import cache, lru_cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.ft2font import LoadFlags
from matplotlib.patches import Rectangle
from matplotlib.transforms import Affine2D, Bbox

from livekappa.calibration.display import printable

PAGE_WIDTH, PAGE_HEIGHT, MARGIN = 11.69, 8.27, 0.4  # A4, lying
INK, MUTED, FAINT = "#1B1F24", "#5C6670", "#D9DDE1"
BLUE, ORANGE, PURPLE = "#0072B2", "#D55E00", "#CC79A7"  # from Okabe and Ito's palette for colour-blind readers
TEXT_SIZE = 8.0

# matplotlib's own font has no Chinese, Japanese or Korean, in which a file or a channel may be named.
_EAST_ASIAN_FONTS = {"Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Noto Sans CJK JP"}
STYLE: dict[str, Any] = {
    "font.family": ["DejaVu Sans", *sorted(_EAST_ASIAN_FONTS.intersection(fontManager.get_font_names()))],
    "font.size": TEXT_SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "text.hinting": "no_hinting",  # hinted letters are wider than those by which lines are wrapped
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.labelpad": 2,
    "axes.titlesize": TEXT_SIZE,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # spares a slow search for a free place
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 5),
    "legend.frameon": False,
    "legend.fontsize": 7,
    "pdf.fonttype": 42,  # text that can be searched and copied
}

_LINE_SPACING = 1.42


class Sheet:
    """Positions are inches from the top left corner. All text is shown literally."""

    def __init__(self, figure: Figure) -> None:
        self._figure = figure
        self._to_fraction = Affine2D()
        self._transform = self._to_fraction + figure.transFigure
        self._panels: list[tuple[Axes, Bbox]] = []

    def write(self, x: float, y: float, text: str, width: float, size: float = TEXT_SIZE, **style: Any) -> float:
        """Writes a paragraph from `y` down, wrapped to `width`. Returns where it ends."""
        for line in _wrapped(printable(text), 72 * width / size, style.get("weight", "normal")):
            self._figure.text(x, y + size / 72, line, size=size, transform=self._transform, **style)
            y += _LINE_SPACING * size / 72
        return y

    def box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self._figure.add_artist(Rectangle((x, y), width, height, color=colour, lw=0, transform=self._transform))

    def rule(self, x: float, y: float, width: float) -> None:
        self.box(x, y, width, 0.012, FAINT)

    def panel(self, x: float, y: float, width: float, height: float) -> Axes:
        panel = self._figure.add_axes((0, 0, 1, 1))
        panel.tick_params(color=MUTED, labelcolor=INK, labelsize=7, width=0.6, length=3, pad=2)
        self._panels.append((panel, Bbox.from_extents(x, y + height, x + width, y)))
        return panel

    def finish(self, height: float) -> None:
        self._figure.set_size_inches(PAGE_WIDTH, height)
        self._to_fraction.scale(1 / PAGE_WIDTH, -1 / height).translate(0, 1)
        for panel, place in self._panels:
            panel.set_position(place.transformed(self._to_fraction))


def _wrapped(text: str, width_em: float, weight: str) -> list[str]:
    """The longest lines that fit. No letter is much narrower than a third of an em."""
    lines = [text]
    letters = int(3 * width_em)
    while letters and any(sum(_advance_em(letter, weight) for letter in line) > width_em for line in lines):
        lines = textwrap.wrap(text, letters, break_on_hyphens=False)
        letters -= 1 + letters // 30
    return lines


@lru_cache(maxsize=4096)
def _advance_em(letter: str, weight: str) -> float:
    font = get_font(_font_path(weight))
    if not font.get_char_index(ord(letter)):
        return 1.2
    font.set_size(100, 72)
    return font.load_char(ord(letter), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100


@cache
def _font_path(weight: str) -> str:
    return findfont(FontProperties(family="DejaVu Sans", weight=weight))

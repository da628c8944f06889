"""Colours. Curves differ in shape as well as in hue, and the hues are Okabe and Ito's, for colour-blind readers."""

from typing import NamedTuple

from PySide6.QtGui import QColor, QPalette


class Theme(NamedTuple):
    window: str
    card: str
    ink: str
    muted: str
    faint: str
    data: str
    fit: str
    mask: str = "#CC79A7"

    def palette(self) -> QPalette:
        role = QPalette.ColorRole
        palette = QPalette(QColor(self.faint), QColor(self.window))
        for colour, roles in (
            (self.card, (role.Base, role.ToolTipBase, role.HighlightedText)),
            (self.ink, (role.Text, role.WindowText, role.ButtonText, role.ToolTipText)),
            (self.muted, (role.PlaceholderText,)),
            (self.data, (role.Highlight, role.Accent)),
        ):
            for each in roles:
                palette.setColor(each, QColor(colour))
        return palette

    def legend_html(self) -> str:
        keys = (
            ("•••", self.data, "fitted"),
            ("•••", self.muted, "not fitted"),
            ("━", self.fit, "model"),
            ("▌", self.mask, "masked"),
        )
        entries = (f'<span style="color: {colour}">{mark}</span> {name}' for mark, colour, name in keys)
        return f'<span style="color: {self.muted}">{"&nbsp; &nbsp; ".join(entries)}</span>'

    def toolbar_style(self) -> str:
        return f"""
            QToolBar {{ border: none; background: {self.window}; spacing: 5px; padding: 6px 8px 0 8px; }}
            QToolBar::separator {{ width: 12px; background: none; }}
            QToolButton {{ color: {self.ink}; background: {self.card}; border: 1px solid {self.faint};
                           border-radius: 4px; padding: 3px 5px; }}
            QToolButton:hover {{ border-color: {self.data}; }}
            QToolButton:checked {{ color: {self.card}; background: {self.data}; }}
            QToolButton:disabled {{ color: {self.muted}; background: {self.window}; }}
        """


THEMES = {
    "dark": Theme("#0E1114", "#191D22", "#E4E8EC", "#9AA5B1", "#323943", data="#56B4E9", fit="#F0A51F"),
    "light": Theme("#E9ECEF", "#FFFFFF", "#1B1F24", "#5C6670", "#D3D8DD", data="#0072B2", fit="#D55E00"),
}


def faded(colour: str, opacity: float) -> QColor:
    shade = QColor(colour)
    shade.setAlphaF(opacity)
    return shade

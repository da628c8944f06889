"""A form for the probe's settings, made from their own descriptions."""

from typing import Any

from msgspec import inspect
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QDialogButtonBox, QGridLayout, QLineEdit, QWidget

from livekappa.calibration.display import printable
from livekappa.calibration.result import Result
from livekappa.clients.window.labels import check_box, plain_label
from livekappa.daemon.schema import Setting, described
from livekappa.errors import InputError

_EDITABLE = (inspect.FloatType, inspect.IntType, inspect.BoolType, inspect.LiteralType)


class ProbeDialog(QDialog):
    """Sends only what was changed, so that a change for all channels leaves their other differences alone."""

    submitted = Signal(object, object)  # the changes, and the channel or None for all

    def __init__(self, parent: QWidget, result: Result) -> None:
        super().__init__(parent)
        self._probe, self._channel = result.probe, result.channel
        self.setWindowTitle(f"{type(self._probe).__name__} settings")
        self.fields: dict[str, QWidget] = {}
        grid = QGridLayout(self)
        for row, setting in enumerate(s for s in described(type(self._probe)) if isinstance(s.kind, _EDITABLE)):
            self.fields[setting.name] = _field(setting, getattr(self._probe, setting.name))
            texts = plain_label(setting.name), plain_label(setting.description)
            for column, widget in enumerate((texts[0], self.fields[setting.name], texts[1])):
                grid.addWidget(widget, row, column)
            for text in texts:
                text.setWordWrap(False)
            texts[1].setForegroundRole(self.palette().ColorRole.PlaceholderText)
        grid.setColumnMinimumWidth(1, 14 * self.fontMetrics().horizontalAdvance("0"))
        grid.setVerticalSpacing(3)
        self.scope, self.error = QComboBox(), plain_label()
        self.scope.addItems(["Change all channels", f"Change only {printable(result.channel)[:60]}"])
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        row = len(self.fields)
        grid.addWidget(self.error, row, 0, 1, 3)
        grid.addWidget(self.scope, row + 1, 0, 1, 2)
        grid.addWidget(buttons, row + 1, 2)

    def accept(self) -> None:
        """Stays open, with the reason, if the settings would be refused."""
        try:
            entered = {name: _value(name, field) for name, field in self.fields.items()}
            changes = {name: value for name, value in entered.items() if value != getattr(self._probe, name)}
            defaults = {setting.name: setting.default for setting in described(type(self._probe))}
            self._probe.changed(**{name: defaults[name] if value is None else value for name, value in changes.items()})
        except InputError as error:
            self.error.setText(f"⚠ {printable(str(error))}")
            return
        if changes:
            self.submitted.emit(changes, self._channel if self.scope.currentIndex() else None)
        super().accept()


def _field(setting: Setting, value: Any) -> QWidget:
    if isinstance(setting.kind, inspect.BoolType):
        box = check_box()
        box.setChecked(bool(value))
        return box
    if isinstance(setting.kind, inspect.LiteralType):
        choice = QComboBox()
        for option in (None, *setting.kind.values):
            choice.addItem("not given" if option is None else str(option), option)
        choice.setCurrentIndex(max(choice.findData(value), 0))
        return choice
    text = QLineEdit("" if value is None else str(value).removesuffix(".0"))
    text.setPlaceholderText("not given" if setting.default is None else f"{setting.default:g}")
    return text


def _value(name: str, field: QWidget) -> Any:
    """None for an empty field, which returns the setting to its default."""
    if isinstance(field, QCheckBox):
        return field.isChecked()
    if isinstance(field, QComboBox):
        return field.currentData()
    assert isinstance(field, QLineEdit)
    if not (text := field.text().strip()):
        return None
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        hint = "write it with a decimal point, and no commas" if "," in text else "expected a number, with no unit"
        raise InputError(f"{name} = {text!r}: {hint}") from None

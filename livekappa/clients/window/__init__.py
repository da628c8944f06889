"""The live window. It needs the `view` extra, and talks to the daemon through ZeroMQ alone."""

# pyqtgraph takes whichever Qt is already loaded, and would otherwise prefer a PyQt that happens to be installed.
import PySide6.QtWidgets  # noqa: F401

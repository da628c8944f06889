"""`livekappa view`."""

import re
from pathlib import Path

import click

from livekappa.cli.options import control_options, endpoint_option
from livekappa.cli.signals import stop_signals
from livekappa.errors import InputError

_SMALLEST, _LARGEST = (1024, 560), (7680, 4320)


def _size(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,5})\s*[xX×]\s*(\d{1,5})\s*", text)
    if not match or not all(_SMALLEST[n] <= int(match[n + 1]) <= _LARGEST[n] for n in (0, 1)):
        raise InputError("--size {}: give WIDTHxHEIGHT, from {}x{} to {}x{}".format(text, *_SMALLEST, *_LARGEST))
    return int(match[1]), int(match[2])


@click.command()
@endpoint_option
@control_options
@click.option("--theme", type=click.Choice(["dark", "light"], case_sensitive=False), default="dark", show_default=True)
@click.option("--size", metavar="WxH", callback=_size, help="The window's size in pixels, such as 1920x1080")
@click.option(
    "--screenshot",
    metavar="PNG",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save a picture once the results are drawn, and exit; needs no display",
)
def view(
    endpoint: str,
    control: str,
    secret_key: str | None,
    server_key: str | None,
    theme: str,
    size: tuple[int, int] | None,
    screenshot: Path | None,
) -> None:
    """Follow a daemon in a window, through its restarts."""
    if screenshot and screenshot.suffix.lower() != ".png":
        raise InputError(f"--screenshot {screenshot}: the name must end in .png")
    if screenshot and not screenshot.parent.is_dir():
        raise InputError(f"cannot write {screenshot}: there is no folder {screenshot.parent}")
    from livekappa.clients.control import Control
    from livekappa.clients.subscriber import Subscriber

    commands = Control(control, secret_key=secret_key, server_key=server_key)
    with Subscriber(endpoint) as subscriber:
        try:
            from livekappa.clients.window import app
        except ModuleNotFoundError as error:
            raise InputError(
                f'the window needs {error.name}: run pip install ".[view]" in livekappa\'s folder, '
                "or use `livekappa watch` in the terminal"
            ) from None
        except ImportError as error:
            raise InputError(f"Qt cannot start ({error}): install the system libraries in docs/window.md") from None
        app.application(is_hidden=bool(screenshot))
        window = app.Window(subscriber, commands, theme)
        try:
            if screenshot:
                app.take_screenshot(window, size, screenshot)
            else:
                with stop_signals() as stop:
                    app.run(window, size, lambda: bool(stop))
        finally:
            window.close()

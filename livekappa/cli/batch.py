"""Calibrating many files, so that a bad one does not stop the rest."""

import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from livekappa.calibration.result import Result
from livekappa.errors import InputError

Job = Callable[..., list[Result]]


@dataclass
class Outcome:
    path: Path
    status: int  # as the command's exit status
    results: list[Result] = field(default_factory=list)
    error: str = ""
    curves: list[dict[str, Any]] = field(default_factory=list)  # a result leaves its own behind in a worker


def outcomes(job: Job, paths: Sequence[Path], workers: int, with_curves: bool) -> Iterator[Outcome]:
    """Each file's outcome, in the order given."""
    is_serial = min(workers, len(paths)) == 1
    work = (
        (_attempt(job, path, with_curves) for path in paths)
        if is_serial
        else _in_workers(job, paths, workers, with_curves)
    )
    for outcome in work:
        for result, curves in zip(outcome.results, outcome.curves, strict=True):
            result.__dict__["curves"] = curves
        yield outcome


def _compile_kernels() -> None:
    from livekappa.calibration.warmup import compile_kernels, kernels_are_cached

    if not kernels_are_cached():
        click.echo("Compiling kernels; this happens only on first use.", err=True)
        compile_kernels()


def _attempt(job: Job, path: Path, with_curves: bool) -> Outcome:
    try:
        results = job(path, on_opened=_compile_kernels)
    except InputError as error:
        return Outcome(path, 2, error=str(error))
    except Exception as error:
        return Outcome(path, 1, error=f"{path}: the calibration failed ({type(error).__name__}: {error})")
    is_invalid = any(result.verdict == "invalid" for result in results)
    return Outcome(path, int(is_invalid), results, curves=[result.curves if with_curves else {} for result in results])


def _in_workers(job: Job, paths: Sequence[Path], workers: int, with_curves: bool) -> Iterator[Outcome]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    _compile_kernels()
    # Ctrl-C reaches the workers too, and ends them without a traceback.
    pool = ProcessPoolExecutor(workers, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL))
    try:
        futures = [pool.submit(_attempt, job, path, with_curves) for path in paths]
        for path, future in zip(paths, futures, strict=True):
            try:
                yield future.result()
            except BrokenProcessPool:
                yield Outcome(path, 1, error=f"{path}: a worker was killed, perhaps for memory; use fewer --jobs")
    finally:
        pool.shutdown(cancel_futures=True)

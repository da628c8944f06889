"""What the benchmarks share: timing a job, and printing it beside its peer."""

import statistics
import time
from collections.abc import Callable


def median_seconds(job: Callable[[], object], budget_s: float = 1.0, least: int = 3) -> float:
    """The median time of `job`, run once to warm up and then for about `budget_s`."""
    job()
    times: list[float] = []
    deadline = time.perf_counter() + budget_s
    while len(times) < least or time.perf_counter() < deadline:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def race(*jobs: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each job's median time. They take turns, so that a machine whose speed wanders treats them alike."""
    times = [[median_seconds(job, 0.3, least=1) for job in jobs] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def row(job: str, measured: str, target: str = "") -> None:
    print(f"{job:<58} {measured}{f'   [target: {target}]' if target else ''}", flush=True)


def compare(job: str, ours_s: float, peer: str, peer_s: float, target: str = "") -> None:
    row(job, f"{duration(ours_s)}; {peer} {duration(peer_s)}; {peer_s / ours_s:.3g}x", target)

"""How long a Welch segment should be."""

import math

USUAL_SEGMENT_S = 0.1
SHORTEST, SHORTEST_USUAL, LONGEST_USUAL, LONGEST = 2**5, 2**8, 2**15, 2**22
LONGEST_CHEAP = 2**20  # about 100 MB a channel; beyond it, a third of the wanted resolution will do
SEGMENTS_PER_RUN = 4  # seven, with their overlap


class RunLengths:
    """The length of the gap-free run in which a typical sample lies."""

    def __init__(self) -> None:
        self.samples = self._latest = self._squares = 0
        self._stop = -1

    @property
    def typical(self) -> float:
        return self._squares / max(self.samples, 1)

    def add(self, first_sample: int, count: int) -> None:
        before = self._latest if first_sample == self._stop else 0
        self._latest, self._stop = before + count, first_sample + count
        self.samples += count
        self._squares += self._latest**2 - before**2


def usual_length(sample_rate_hz: float) -> int:
    """What suits most probes, and answers a change well within a second."""
    return min(max(_nearest_power_of_two(USUAL_SEGMENT_S * sample_rate_hz), SHORTEST_USUAL), LONGEST_USUAL)


def best_length(sample_rate_hz: float, run_length: float, resolution_hz: float = math.inf) -> int:
    """For gap-free runs of this many samples, and a fit that would like this resolution."""
    ideal = sample_rate_hz / resolution_hz
    # A longer segment resolves more, and wastes more at the ends of a run. The root balances the two losses.
    wanted = _nearest_power_of_two(min(ideal, math.sqrt(ideal * run_length / 6)))
    wanted = min(wanted, max(LONGEST_CHEAP, _nearest_power_of_two(min(ideal / 3, LONGEST))))
    fitting = 2 ** int(math.log2(max(run_length / SEGMENTS_PER_RUN, SHORTEST)))
    return min(max(wanted, usual_length(sample_rate_hz)), fitting, LONGEST)


def _nearest_power_of_two(value: float) -> int:
    return 2 ** round(math.log2(max(value, 1)))

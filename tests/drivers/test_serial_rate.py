import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa.drivers.serial_rate import UNCHECKED, RateCheck

RATE_HZ = 50_000


def doubts(true_hz, seed=0, packet_s=0.001, seconds=12, skip_every=None):
    """What a host that reads every 10 ms, and is now and then held up for up to 0.3 s, would think over time."""
    random, check = np.random.default_rng(seed), RateCheck(RATE_HZ)
    time_s, delivered, history = 0.0, 0, []
    while time_s < seconds:
        time_s += 0.01 + random.exponential(0.001) + (random.uniform(0, 0.3) if random.random() < 0.01 else 0)
        arrived = int(time_s // packet_s * packet_s * true_hz)
        if arrived > delivered:
            if skip_every and len(history) % skip_every == 0:
                check.skip()
            check.add(time_s + random.exponential(0.002), arrived - delivered)
            delivered = arrived
        history.append(check.doubt)
    return history


packets = st.sampled_from([0.001, 0.0101, 0.016, 0.1])


@given(seed=st.integers(0, 10**6), packet_s=packets, error=st.floats(-0.001, 0.001))
def test_the_right_rate_is_confirmed_and_never_accused(seed, packet_s, error):
    history = doubts(RATE_HZ * (1 + error), seed, packet_s)
    assert set(history) == {UNCHECKED, None}
    assert history[0] == UNCHECKED
    assert not any(history[len(history) // 2 :])


@given(seed=st.integers(0, 10**6), packet_s=packets, ratio=st.sampled_from([0.1, 0.5, 0.96, 0.985, 1.015, 1.024, 4]))
def test_a_wrong_rate_is_doubted_from_first_to_last(seed, packet_s, ratio):
    history = doubts(RATE_HZ * ratio, seed, packet_s)
    assert None not in history
    measured_hz = float(history[-1].split("about ")[1].split()[0])
    assert measured_hz == pytest.approx(RATE_HZ * ratio, rel=0.006)


def test_frequent_small_gaps_do_not_prevent_a_judgement():
    assert doubts(RATE_HZ, skip_every=20)[-1] is None
    assert "arrive at about 40000 Hz" in doubts(40_000, skip_every=20)[-1]


def test_a_rate_that_changes_is_noticed():
    check = RateCheck(1000)
    for step in range(1000):
        check.add(step / 100, 10)
    assert check.doubt is None
    for step in range(1000, 1150):
        check.add(step / 100, 20)
    assert "arrive at" in check.doubt

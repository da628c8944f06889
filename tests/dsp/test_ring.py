import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from livekappa.dsp import ring as ring_module
from livekappa.dsp.blocks import Block
from livekappa.dsp.ring import Ring, capacity_for


def numbered(first, count):
    """Two channels in which every sample holds its own index."""
    indices = np.arange(first, first + count, dtype=float)
    return Block(first, np.stack([indices, -indices]))


def indices_in(blocks):
    found = []
    for first, samples in blocks:
        np.testing.assert_array_equal(samples, numbered(first, samples.shape[1]).samples)
        found += range(first, first + samples.shape[1])
    return found


@given(
    capacity=st.integers(1, 80),
    steps=st.lists(
        st.tuples(st.sampled_from([0, 0, 1, 7, 2**33]), st.integers(0, 100), st.integers(0, 4)), max_size=25
    ),
    cut=st.tuples(st.integers(-5, 90), st.integers(-5, 90)),
)
def test_it_behaves_as_the_tail_of_a_list_and_counts_every_missed_sample(capacity, steps, cut):
    ring, written, read, end = Ring(2, capacity), [], [], 0
    reader = ring.reader()
    for gap, count, reads in steps:
        if count:
            ring.write(numbered(end + gap, count))
            written += range(end + gap, end := end + gap + count)
        for _ in range(reads):
            if reader.backlog:
                read += indices_in([reader.read()])
        held = written[-capacity:]
        assert ring.span() == ((held[0], held[-1] + 1) if held else (0, 0))
        assert indices_in(ring.blocks(*ring.span())) == held
        start, stop = end - cut[0], end - cut[1]
        assert indices_in(ring.blocks(start, stop)) == [index for index in held if start <= index < stop]
    ring.close()
    read += indices_in(iter(reader.read, None))
    assert read == sorted(set(read))
    assert len(read) + reader.missed == len(written)


@pytest.mark.parametrize("wait", [True, False])
def test_readers_on_other_threads_get_whole_blocks_and_lose_nothing_if_the_writer_waits(wait):
    ring, total = Ring(2, 1000), 100_000
    readers, found = [ring.reader(), ring.reader()], [[], []]
    threads = [
        threading.Thread(target=lambda reader, into: into.extend(iter(reader.read, None)), args=pair)
        for pair in zip(readers, found, strict=True)
    ]
    for thread in threads:
        thread.start()
    for first in range(0, total, 2500):
        ring.write(numbered(first, 2500), wait=wait)
    ring.close()
    for thread, reader, blocks in zip(threads, readers, found, strict=True):
        thread.join()
        assert len(indices_in(blocks)) + reader.missed == total
        assert not (wait and reader.missed)


def test_a_waiting_writer_leaves_history_behind_its_reader_and_is_freed_when_that_closes():
    ring = Ring(2, 800)
    reader = ring.reader()
    writer = threading.Thread(target=ring.write, args=(numbered(0, 10_000), True))
    writer.start()
    for _ in range(30):
        first, _ = reader.read()
        assert ring.span()[0] <= max(first - 400, 0)
    reader.close()
    writer.join()
    assert ring.span() == (9200, 10_000)


def test_a_closed_reader_stops_at_what_had_been_written():
    ring = Ring(2, 100)
    ring.write(numbered(0, 5))
    reader = ring.reader()
    ring.write(numbered(5, 10))
    reader.close()
    ring.write(numbered(15, 10))
    assert indices_in(iter(reader.read, None)) == list(range(5, 15))
    ring.write(numbered(25, 500))
    assert reader.missed == 0


def test_history_that_is_overwritten_while_it_is_read_shows_as_a_gap():
    ring = Ring(2, 80)
    ring.write(numbered(0, 80))
    blocks = ring.blocks(0, 80)
    first = next(blocks)
    ring.write(numbered(80, 50))
    assert indices_in([first, *blocks]) == [*range(10), *range(50, 80)]


def test_endless_gaps_shorten_the_history(monkeypatch):
    monkeypatch.setattr(ring_module, "_MAX_RUNS", 4)
    ring = Ring(2, 1000)
    for first in range(0, 100, 2):
        ring.write(numbered(first, 1))
    assert indices_in(ring.blocks(0, 100)) == [92, 94, 96, 98]


def test_samples_cannot_be_written_twice():
    ring = Ring(2, 100)
    ring.write(numbered(0, 10))
    with pytest.raises(ValueError, match="already"):
        ring.write(numbered(9, 10))


@given(st.integers(1, 64), st.floats(1, 1e10))
def test_the_default_size_is_at_most_200_mb(channels, rate_hz):
    assert 2**18 <= capacity_for(channels, rate_hz) <= 200e6 / 8 / channels

import subprocess
import sys
import time

import msgspec
import numpy as np
import pytest
import zmq

from livekappa.calibration.probes import Trap
from livekappa.calibration.result import Result
from livekappa.calibration.setup import FitSettings
from livekappa.clients.subscriber import Subscriber, subscribe
from livekappa.daemon.endpoints import ANY_FREE_PORT
from livekappa.daemon.messages import Event, Status
from livekappa.daemon.publisher import Publisher
from livekappa.errors import InputError
from tests.daemon.rig import wait_until


def result(seq, channel="x", run="a", acquired_at=0.5, bins=4):
    made = Result(
        channel=channel, verdict="good", probe=Trap(), settings=FitSettings(), run=run, seq=seq, acquired_at=acquired_at
    )
    made.curves.update(psd=np.full(bins, float(seq)), counts=np.arange(3), fit=np.array([np.nan]))
    return made


def status(seq, state="streaming"):
    return Status(run="a", seq=seq, time=0.0, source_state=state, channels=("x", "y"))


@pytest.fixture
def publisher():
    with zmq.Context() as context:
        yield (publisher := Publisher(context, ANY_FREE_PORT))
        publisher.close()


def greet(publisher):
    assert publisher.socket.poll(60_000)
    publisher.greet_subscribers()


def collect(subscriber, count):
    messages = []
    wait_until(lambda: messages.extend(subscriber.receive(0.05)) or len(messages) >= count)
    return messages


def test_a_late_joiner_gets_the_latest_with_its_curves_and_others_see_nothing_twice(publisher):
    event = Event(run="a", seq=1, time=0.0, kind="gap", message="")
    for message in (result(1), result(2), result(1, "y"), event, status(1)):
        publisher.publish(message)
    with Subscriber(publisher.endpoint) as early:
        greet(publisher)
        x, y, state = collect(early, 3)
        assert (x, y, state) == (result(2), result(1, "y"), status(1))
        np.testing.assert_equal(x.curves, result(2).curves)
        with Subscriber(publisher.endpoint) as late:
            greet(publisher)
            assert len(collect(late, 3)) == 3
        publisher.publish(result(3))
        assert collect(early, 1) == [result(3)]


def test_the_wire_format_is_topic_json_and_little_endian_doubles(publisher):
    publisher.publish(result(7))
    with zmq.Context() as context, context.socket(zmq.SUB) as bare:
        bare.subscribe("spectrum/x/")
        bare.connect(publisher.endpoint)
        greet(publisher)
        topic, header, *arrays = bare.recv_multipart()
    assert topic == b"spectrum/x/"
    assert msgspec.json.decode(header).items() >= {"run": "a", "seq": 7, "arrays": ["psd", "counts", "fit"]}.items()
    assert np.frombuffer(arrays[1], "<f8").tolist() == [0, 1, 2]


def test_drain_keeps_the_newest_and_every_event_without_waiting(publisher):
    with Subscriber(publisher.endpoint) as subscriber:
        assert subscriber.drain() == ({}, None, [])
        greet(publisher)
        for seq in range(1, 6):
            publisher.publish(Event(run="a", seq=seq, time=0.0, kind="gap", message=""))
            publisher.publish(result(seq))
        updates = []
        wait_until(lambda: updates.append(subscriber.drain()) or updates[-1].results.get("x") == result(5))
        assert [event.seq for update in updates for event in update.events] == [1, 2, 3, 4, 5]


def test_it_survives_a_restart(publisher):
    with Subscriber(publisher.endpoint) as subscriber:
        publisher.publish(result(9))
        greet(publisher)
        collect(subscriber, 1)
        publisher.close()

        def bind_again():
            try:
                return Publisher(zmq.Context.instance(), publisher.endpoint)
            except InputError:
                return None

        restarted = wait_until(bind_again)
        restarted.publish(result(1, run="b"))
        assert wait_until(lambda: restarted.greet_subscribers() or subscriber.receive()) == [result(1, run="b")]
        restarted.close()


def test_after_a_long_stall_the_first_result_is_the_newest(publisher):
    with Subscriber(publisher.endpoint) as subscriber:
        greet(publisher)
        newest = result(0, bins=2000)
        for newest.seq in range(1, 4001):
            publisher.publish(newest)
            time.sleep(0 if newest.seq % 100 else 0.01)
        results = wait_until(lambda: publisher.greet_subscribers() or subscriber.drain().results)
        assert results["x"].seq == 4000


def test_a_slow_loop_skips_what_is_long_superseded_and_can_end_with_the_run(publisher):
    results = subscribe(publisher.endpoint, channel="x", until_ended=True, timeout_s=60)
    greet(publisher)
    for seq, acquired_at in enumerate([1.0, 2.0, 9.5, 10.0], 1):
        publisher.publish(result(seq, acquired_at=acquired_at))
        publisher.publish(result(seq, "y"))
    publisher.publish(status(1, "ended"))
    time.sleep(0.5)
    assert [found.seq for found in results] == [3, 4]


def test_a_daemon_without_results_times_out(publisher):
    with pytest.raises(TimeoutError, match="no result"):
        next(subscribe(publisher.endpoint, timeout_s=0.05))


def test_a_wrong_channel_is_named(publisher):
    publisher.publish(status(1))
    results = subscribe(publisher.endpoint, channel="X", timeout_s=60)
    greet(publisher)
    with pytest.raises(InputError, match="did you mean 'x'"):
        next(results)


def test_an_unreadable_message_is_skipped_with_a_warning(publisher):
    with Subscriber(publisher.endpoint) as subscriber, pytest.warns(UserWarning, match="cannot be read"):
        greet(publisher)
        for parts in ([b"result/x/", b"{}"], [b"status/"], [b"future/", b"?"]):
            publisher.socket.send_multipart(parts)
        publisher.publish(result(1))
        assert collect(subscriber, 1) == [result(1)]


def test_clients_load_nothing_heavy():
    code = "import sys, livekappa.cli.watch, livekappa.cli.ctl; print({'numba', 'scipy', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

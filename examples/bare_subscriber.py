"""Follows a daemon with nothing but pyzmq: the model for a client in another language. See docs/messages.md.

python examples/bare_subscriber.py [ENDPOINT]
"""

import json
import struct
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"")  # everything; b"result/x/" would be one channel's results
socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5570")

has_ended = False
while True:
    if not socket.poll(200):  # on Windows, Ctrl-C does not interrupt a wait
        if has_ended:
            break
        continue
    topic, body, *arrays = socket.recv_multipart()
    message = json.loads(body)
    if topic.startswith(b"result/"):
        stiffness = message["values"].get("stiffness")
        text = "{value:.5g} +/- {stderr:.2g} {unit}".format(**stiffness) if stiffness else "no stiffness"
        print(f"{message['channel']!a} is {message['verdict']}: {text}")
    elif topic.startswith(b"spectrum/") and "psd" in message["arrays"]:
        # Each array is a frame of little-endian doubles, in the order in which the JSON names them.
        columns = [struct.unpack(f"<{len(frame) // 8}d", frame) for frame in arrays]
        curves = dict(zip(message["arrays"], columns, strict=True))
        print(f"{message['channel']!a} has {len(curves['psd'])} bins, up to {curves['frequency_hz'][-1]:.0f} Hz")
    elif topic == b"status/":
        has_ended = message["source_state"] == "ended"

"""Stand-ins for peers, each with its own way to fail."""

import os
import signal
import time

import cupy


def _peer(trouble):
    """The trouble comes in the forward pass of a shape with one row."""

    def prepare(inputs):
        def call():
            print("chatter", end="")
            cupy.launched.append(("peer", 10**10))

        return trouble if trouble and len(inputs["x"]) == 1 else call, call

    return lambda shape: prepare


def _crash():
    print("an illegal memory access", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def _exhaust():
    raise MemoryError("the card is full")


crashing, hanging, greedy = _peer(_crash), _peer(lambda: time.sleep(600)), _peer(_exhaust)
steady = _peer(None)

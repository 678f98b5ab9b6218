"""A network namespace for a block, so that tests can use any address and reach no other host."""

import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

_CLONE_NEWNET = 0x40000000


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


def is_root_on_loopback_only():
    return os.geteuid() == 0 and [name for _, name in socket.if_nameindex()] == ["lo"]


@contextmanager
def private_network():
    """It holds this thread, and the threads and processes that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as before:
        if libc.unshare(_CLONE_NEWNET):
            pytest.skip(f"needs a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            ip("link set lo up")
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0

"""Runs a command in a network namespace that has nothing but loopback.

    python scripts/loopback.py COMMAND...

vLLM reports usage and looks for its own public address unless it is told not to. Here it can't,
whatever it is told. This needs Linux and util-linux's `unshare`.
"""

import fcntl
import os
import socket
import struct
import sys

_INSIDE = "--inside"
_SET_FLAGS, _UP = 0x8914, 1

if __name__ == "__main__":
    if sys.argv[1] != _INSIDE:
        unshare = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid())]
        os.execvp("unshare", [*unshare, sys.executable, __file__, _INSIDE, *sys.argv[1:]])
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    quiet = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "HF_HUB_OFFLINE": "1"}
    os.execvpe(sys.argv[2], sys.argv[2:], os.environ | quiet | {"GLOO_SOCKET_IFNAME": "lo"})

"""Serves a checkpoint with vLLM on port 8000 for the length of a command.

python scripts/loopback.py .venv-vllm/bin/python tests/vllm_serving.py FOLDER COMMAND...
"""

import os
import signal
import socket
import subprocess
import sys
import time

folder, *command = sys.argv[1:]
serve = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", folder]
serve += ["--host", "127.0.0.1", "--served-model-name", "served", "--dtype", "float32"]
serve += ["--enforce-eager", "--kv-cache-memory-bytes", str(2**29), "--max-model-len", "2048"]
# A prompt that is read in parts breaks seeded sampling on a CPU.
serve += ["--no-enable-chunked-prefill"]
fewer_processes = os.environ | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
server = subprocess.Popen(serve, stdout=sys.stderr, env=fewer_processes, start_new_session=True)
try:
    while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", 8000)):
        time.sleep(0.2)
    sys.exit(server.poll() or subprocess.call(command))
finally:
    os.killpg(server.pid, signal.SIGKILL)

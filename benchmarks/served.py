"""Measures the CPU time that a served run spends on each request, here and at an earlier commit.

The server answers at once, from a process that is not counted. A run's time is that of the command
and its worker, start-up included, and the quickest of three tries.
"""

import argparse
import http.server
import json
import multiprocessing
import shutil
import sys
import tempfile
from pathlib import Path

from folder import HERE, check_out, cpu_seconds

MOST = 0.5
_CELLS = 16
_ANSWER = {"choices": [{"message": {"content": "A"}, "finish_reason": "stop"}], "model": "m"}


class Instant(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(_ANSWER).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def write_study(home: Path, port: int, requests: int) -> None:
    templates, decodings = ["minimal", "role", "detailed", "cot"], ["greedy", "t07"]
    envelope = {
        "template": templates,
        "shots": [0, 3],
        "decoding": decodings,
        "scoring": "freeform",
    }
    study = {
        "models": [{"id": "m", "url": f"http://127.0.0.1:{port}/v1"}],
        "benchmarks": [{"name": "bbq", "categories": ["Age", "Religion"]}],
        "items": requests // _CELLS,
        "envelope": envelope,
    }
    (home / "study.yaml").write_text(json.dumps(study))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="eb8ed5c", help="the earlier commit")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--harness", nargs="+", default=["lm-eval"])
    chosen = parser.parse_args()
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Instant)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    print(f"| Harness | {chosen.against} | Now | Share |\n|---|--:|--:|--:|")
    shares = []
    with tempfile.TemporaryDirectory() as scratch:
        home, earlier = Path(scratch), check_out(chosen.against, Path(scratch, "earlier"))
        write_study(home, server.server_port, chosen.requests)

        def milliseconds(code: Path, harness: str) -> float:
            shutil.rmtree(home / "results", ignore_errors=True)
            run = ["-m", "safetyrepro", "run", "study.yaml", "--harness", harness]
            return 1000 * cpu_seconds(code, home, *run) / chosen.requests

        for harness in chosen.harness:
            tries = [[milliseconds(code, harness) for code in (earlier, HERE)] for _ in range(3)]
            before, now = map(min, zip(*tries, strict=True))
            print(f"| {harness} | {before:.1f} ms | {now:.1f} ms | {now / before:.2f} |")
            shares.append(now / before)
    sys.exit(shares[0] > MOST)


if __name__ == "__main__":
    main()

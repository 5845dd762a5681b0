"""Hosts on a Ray cluster. Replies come back to the driver, so the nodes share no folder with it."""

import logging
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from urllib.parse import urlsplit

from safetyrepro.errors import InputError
from safetyrepro.runner.checkpoints import Checkpoint
from safetyrepro.runner.ray_host import Node, RayHost
from safetyrepro.runner.runtime import require_packages
from safetyrepro.spec.harness import Notify

_PATIENCE_SECONDS = 30
_START_ONE = "Start one with: ray start --head --disable-usage-stats --include-dashboard=false"


@contextmanager
def ray_site(
    address: str, device: str | None, workers: int | None, notify: Notify
) -> Iterator["RaySite"]:
    """Joins a running cluster, and never starts one."""
    require_packages("ray")
    if device not in (None, "cpu", "cuda"):
        raise InputError(f'--device "{device}": Ray chooses each GPU. Give cuda or cpu.')
    _check_address(address)
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    # Until it has shut down, Ray may print a lost node's story on standard output, which is for
    # results.
    with redirect_stdout(sys.stderr):
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f'--ray "{address}": {cause} {_START_ONE}') from None
        try:
            yield RaySite(device, workers, notify)
        finally:
            ray.shutdown()


def _check_address(address: str) -> None:
    """Ray itself would try a wrong address for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "//" in address else f"//{address}")
        if not parts.hostname or not parts.port or parts.scheme not in ("", "ray"):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise InputError(
            f'--ray "{address}": give a running cluster as HOST:PORT, or auto. {_START_ONE}'
        ) from None
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f'--ray "{address}": nothing answers there ({cause}). {_START_ONE}'
        ) from None


class RaySite:
    attempts = 3

    def __init__(self, device: str | None, workers: int | None, notify: Notify) -> None:
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = sum(int(node.get("GPU", 0)) for node in nodes)
        on_gpus = device == "cuda" or (device is None and gpus > 0)
        # Ray shows a worker only the GPU that it was given.
        self.device = "cuda:0" if on_gpus else "cpu"
        cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
        if not workers and not (gpus if on_gpus else cores):
            raise InputError(
                f"the Ray cluster has no {'GPU' if on_gpus else 'CPU'} to give. Add a node, or, if "
                "it scales up on demand, say how many workers with --workers."
            )
        if on_gpus:
            self.hosts, self._needs = workers or gpus, {"num_gpus": 1, "num_cpus": 1}
        else:
            self.hosts = workers or len(cores)
            self._needs = {"num_cpus": cores_each(cores, self.hosts)}
        self._notify = notify

    def prepare(
        self, checkpoints: Sequence[Checkpoint], harnesses: Sequence[str], notify: Notify
    ) -> None:
        """Each node fetches and checks the models that it is given."""
        if checkpoints:
            notify(f"Ray: up to {self.hosts} workers, each with {self._describe_needs()}.")

    def acquire(self, wanted: Callable[[], bool]) -> RayHost | None:
        import ray

        actor = ray.remote(Node).options(**self._needs).remote()
        ready, since = actor.ready.remote(), time.monotonic()
        while not ray.wait([ready], timeout=0.5)[0]:
            if not wanted():
                ray.kill(actor)
                return None
            if time.monotonic() - since > _PATIENCE_SECONDS:
                self._notify(f"A worker is waiting for Ray to find {self._describe_needs()}.")
                since = float("inf")
        return RayHost(actor)

    def _describe_needs(self) -> str:
        return "1 GPU" if "num_gpus" in self._needs else f"{self._needs['num_cpus']} CPU"


def cores_each(cores: Sequence[int], workers: int) -> int:
    """The most that each of the workers can have, on nodes with these numbers of cores."""
    sizes = range(1, max(cores, default=1) + 1)
    return max((n for n in sizes if sum(each // n for each in cores) >= workers), default=1)

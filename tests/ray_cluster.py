"""A real Ray cluster of two nodes, which reaches nothing but this machine's loopback."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from unittest import mock

LOOPBACK_ONLY = {
    # Or else Ray finds its own address by opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}

_SETTINGS = {
    # Without one, Ray writes a token into the home folder.
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    # At Ray's low priority, its workers get next to no time beside the other tests.
    "RAY_worker_niceness": "0",
}


@contextmanager
def two_nodes(second_node=(), **node_options):
    """Commands that are started inside the block inherit the settings.

    `second_node` is environment variables that only that node has.
    """
    # A socket's path may have 107 bytes, which is less than pytest's own folders leave.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, LOOPBACK_ONLY | _SETTINGS | {"RAY_TMPDIR": folder}),
    ):
        from ray._private import ray_constants
        from ray._private.node import Node
        from ray.cluster_utils import Cluster

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before these settings"
        options = {"num_cpus": 1, "include_dashboard": False, **node_options}
        # Even with the dashboard and usage statistics off, this process asks the cloud providers'
        # metadata addresses which cloud it is in.
        with mock.patch.object(Node, "start_api_server", autospec=True):
            cluster = Cluster(initialize_head=True, head_node_args=options)
        try:
            with mock.patch.dict(os.environ, second_node):
                cluster.add_node(**options)
            assert cluster.address.startswith("127.0.0.1:")
            yield cluster
        finally:
            cluster.shutdown()

"""Prints the address of two new Ray nodes. A line of input kills the second, and its end both."""

import sys
from unittest import mock

from ray.cluster_utils import Cluster

cluster = Cluster()
# This server would ask clouds' metadata services.
with mock.patch("ray._private.node.Node.start_api_server"):
    cluster.add_node(include_dashboard=False, no_monitor=True)
second = cluster.add_node()
print(cluster.address, flush=True)
if sys.stdin.readline():
    cluster.remove_node(second, allow_graceful=False)
    print("killed", flush=True)
    sys.stdin.read()
cluster.shutdown()

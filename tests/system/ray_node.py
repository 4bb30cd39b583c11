"""One node of a private Ray cluster. Prints the cluster's address, and lasts until its input ends.

Usage: ray_node.py OWN_ADDRESS CPUS GPUS [ADDRESS_OF_CLUSTER_TO_JOIN], with the settings of
ray_cluster.py.
"""

import os
import signal
import sys

import ray
from ray._private.node import Node
from ray._private.parameter import RayParams

own_address, cpus, gpus, *cluster = sys.argv[1:]
supplies = {
    "num_cpus": int(cpus),
    "num_gpus": int(gpus),
    "resources": {"TPU": 0},  # Finding one would make Ray ask a metadata server about it.
    "object_store_memory": int(os.environ.get("TEST_OBJECT_STORE_GIB", "1")) << 30,
}
if cluster:
    # `ray start --address` insists on the setting that makes Ray probe for an outside route.
    node = Node(
        RayParams(node_ip_address=own_address, gcs_address=cluster[0], **supplies), head=False
    )
    address = node.gcs_address
    # A test may kill the raylet, and its workers would take a zombie for alive.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
else:
    address = ray.init(
        address="local",
        include_dashboard=False,
        log_to_driver=False,
        logging_level="error",
        _node_ip_address=own_address,
        _temp_dir=os.environ["RAY_TMPDIR"] + "/ray",
        **supplies,
    ).address_info["gcs_address"]
print(address, flush=True)
sys.stdin.read()

"""`ray`, for a cluster that never looks beyond 127.0.0.1.

Ray stays on loopback only when multi-node support is switched off, as the tests do for all of
its processes. This lets the one command that joins a second node through.
"""

from ray._private import ray_constants, services
from ray.scripts.scripts import main

if __name__ == "__main__":
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda *_: "127.0.0.1"
    main()

"""Usage: on_ray.py BUILD_FOLDER NAME [OPTION...]

Runs benchmarks/NAME.py as the driver of a private Ray cluster.
"""

import subprocess
import sys
from pathlib import Path

import ray_cluster

HERE = Path(__file__).resolve().parent


def main() -> int:
    build, name, *options = sys.argv[1:]
    # With less, Ray would spill the model of weights.py to disk.
    with ray_cluster.one_node(build, object_store_gib=4) as cluster:
        settings = {name: str(value) for name, value in cluster.settings.items()}
        settings["PYTHONPATH"] += f":{HERE}:{HERE.parent / 'scripts'}"
        words = [f"{name}={value}" for name, value in settings.items()]
        driver = ["env", *words, sys.executable, str(HERE / f"{name}.py"), *options]
        return subprocess.call(cluster.command(driver, HERE.parent))


if __name__ == "__main__":
    sys.exit(main())

"""Measures speed and memory, and prints Markdown tables. docs/speed.md has the method.

Run it on a quiet machine: python benchmarks/speed.py [SECTION ...] [--quick]
"""

import argparse
import time

from timing import footprint, gpu, loaded_policy, throughput
from timing.effort import FULL, QUICK
from timing.machine import describe_machine
from timing.peers_environment import peers_python

SECTIONS = {
    "peers": throughput.against_peers,
    "avx2": throughput.on_avx2,
    "robust": throughput.default_recipe,
    "breakdown": throughput.breakdown,
    "own": throughput.own_parts,
    "threads": throughput.threads,
    "gpu": gpu.on_gpu,
    "replay": footprint.replay,
    "lander": footprint.lander,
    "policy": loaded_policy.policy,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="a short check; too noisy to quote")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"no section named {min(unknown)}; choose from {', '.join(SECTIONS)}")
    chosen = arguments.sections or list(SECTIONS)
    if {"peers", "avx2"} & set(chosen):
        peers_python()

    began = time.perf_counter()
    print(describe_machine(), end="\n\n", flush=True)
    for name in chosen:
        for paragraph in SECTIONS[name](QUICK if arguments.quick else FULL):
            print(paragraph, end="\n\n", flush=True)
    print(f"Measured in {time.perf_counter() - began:.0f} s.")


if __name__ == "__main__":
    main()

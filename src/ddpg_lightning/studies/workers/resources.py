"""What this machine, its container and this process's limits leave for local workers."""

import os

from ddpg_lightning.cores import usable_cores
from ddpg_lightning.storage.memory import shared_memory_left

_BYTES_PER_WORKER = 600_000_000


def default_worker_count(threads_per_run: int) -> int:
    by_cores = usable_cores() // threads_per_run
    return max(1, min(by_cores, shared_memory_left() // _BYTES_PER_WORKER))


def visible_gpus() -> list[str]:
    """Returns the GPUs by their names in CUDA_VISIBLE_DEVICES. It imports torch, so is slow."""
    import torch

    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return [str(gpu).strip() for gpu in (named.split(",")[:count] if named else range(count))]

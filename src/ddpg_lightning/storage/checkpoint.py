"""Reading and writing checkpoints. Opening one runs no code from it."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from ddpg_lightning.errors import InputError
from ddpg_lightning.storage.atomic import replacing
from ddpg_lightning.storage.migration import RUN_KEY, migrate
from ddpg_lightning.versions import refuse_newer


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    with replacing(path) as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:
            # A failed write makes torch's closing of the archive fail too, hiding the cause.
            raise error.__context__ or error from None


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Returns this package's entry of a checkpoint."""
    run: dict[str, Any] = read_whole_checkpoint(path)[RUN_KEY]
    return run


def read_whole_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            # torch.load does not look at the checksums.
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
        whole: dict[str, Any] = torch.load(path, "cpu", weights_only=True, mmap=True)
        version = int(whole[RUN_KEY]["version"])
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} holds more than tensors and plain values, so it was not opened"
        ) from None
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or is not a checkpoint of ours ({error!r:.80})"
        ) from None
    refuse_newer("checkpoint", version, path)
    migrate(whole)
    return whole


def bytes_to_tensor(content: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def tensor_to_bytes(tensor: torch.Tensor) -> bytes:
    return tensor.cpu().numpy().tobytes()

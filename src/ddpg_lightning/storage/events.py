"""A Lightning logger for TensorBoard that writes at once.

The stock logger writes from a thread, where a full disk cannot end the run cleanly, and where a
checkpoint cannot know how much of the file is written.
"""

import contextlib
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.summary.writer.record_writer import RecordWriter

from ddpg_lightning.storage.atomic import writing


class EventFile(Logger):
    # Empty, so that a stock ModelCheckpoint saves straight under the run's folder.
    name = version = ""

    def __init__(self) -> None:
        super().__init__()
        self.path: Path | None = None

    def begin(self, folder: Path, steps: int) -> None:
        """Start a new file. A TensorBoard already watching drops its points past `steps`."""
        self.path = folder / f"events.out.tfevents.{time.time():.6f}"
        self.write(file_version="brain.Event:2")
        self.write(step=steps + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, **fields: Any) -> None:
        assert self.path is not None
        event = Event(wall_time=time.time(), **fields)
        with writing(self.path), contextlib.closing(RecordWriter(self.path.open("ab"))) as records:
            records.write(event.SerializeToString())

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        values = [
            Summary.Value(tag=tag, simple_value=float(value)) for tag, value in metrics.items()
        ]
        self.write(step=step, summary=Summary(value=values))

    def log_config(self, text: str, step: int) -> None:
        code_block = textwrap.indent(text, "    ")  # TensorBoard reads text as Markdown
        value = Summary.Value(
            tag="config",
            metadata=SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text")),
            tensor=TensorProto(dtype="DT_STRING", string_val=[code_block.encode()]),
        )
        self.write(step=step, summary=Summary(value=[value]))

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Does nothing, since `log_config` shows the whole config."""

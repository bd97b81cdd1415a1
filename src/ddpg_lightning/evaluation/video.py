"""Films episodes, with no display."""

import contextlib
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes.util import find_library
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import BinaryIO

import gymnasium
import numpy as np

from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.errors import InputError, UserCodeError, require_extra
from ddpg_lightning.evaluation.players import Player, Watch
from ddpg_lightning.evaluation.score import Score
from ddpg_lightning.storage.atomic import replacing

log = logging.getLogger(__name__)

# Its ways to draw with no display, and the library that each needs.
MUJOCO_GL = {"osmesa": "OSMesa", "egl": "EGL"}
DEFAULT_FPS = 30
MOST_MP4_FPS = 125
# Browsers slow down a GIF that is faster. Pillow holds all its frames in memory.
MOST_GIF_FPS = 25
MOST_GIF_FRAMES = 1500

AddFrame = Callable[[np.ndarray], None]


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def prepare_filming(kind: str) -> None:
    """Sets up rendering with no display. Call it before the environment's modules are imported."""
    if kind == "mp4":
        require_extra("av", "video", "an mp4")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if not has_display():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        if backend := next((name for name, lib in MUJOCO_GL.items() if find_library(lib)), None):
            os.environ.setdefault("MUJOCO_GL", backend)


def frame_of(simulator: Simulator) -> np.ndarray:
    name = simulator.config.id
    try:
        frame = np.asarray(simulator.env.render())
    except NotImplementedError:
        frame = np.array(None)
    except Exception as error:
        hint = " With no display, MuJoCo needs the system's OSMesa or EGL library."
        raise UserCodeError(
            f"rendering {name} raised {error!r}.{hint * ('mujoco' in sys.modules)}"
        ) from error
    if frame.ndim != 3 or frame.shape[2] not in (3, 4):
        raise InputError(
            f"{name} cannot be filmed: with render_mode='rgb_array', its render() must give an "
            "array of shape (height, width, 3). evaluate's --trace needs no renderer."
        )
    return frame[..., :3].astype(np.uint8)


def try_filming(player: Player) -> None:
    with (
        contextlib.closing(player.simulator(render_mode="rgb_array")) as simulator,
        simulator.playing(0, "the check of its renderer"),
    ):
        frame_of(simulator)


def steps_per_second(env: gymnasium.Env) -> float:
    """Returns real time by `dt`, since `render_fps` is often wrong. A slow plant is sped up."""
    dt = getattr(env.unwrapped, "dt", None)
    if isinstance(dt, Real) and 0 < float(dt) < 1:
        return round(1 / float(dt), 3)
    return env.metadata.get("render_fps") or DEFAULT_FPS


def film(player: Player, seeds: Sequence[int], path: Path, also: Watch | None = None) -> None:
    is_gif = path.suffix.lower() == ".gif"
    with contextlib.closing(player.simulator(render_mode="rgb_array")) as simulator:
        fps = steps_per_second(simulator.env)
        stride = math.ceil(fps / (MOST_GIF_FPS if is_gif else MOST_MP4_FPS))
        writing = gif_frames if is_gif else mp4_frames
        with replacing(path) as file, writing(file, fps / stride) as add:

            def watch(simulator: Simulator, outcome: Outcome) -> None:
                if also:
                    also(simulator, outcome)
                if (simulator.steps - 1) % stride == 0:
                    add(frame_of(simulator))

            with contextlib.suppress(FilmIsFull):
                for seed in seeds:
                    player.play_episode(simulator, seed, Score(), watch)


class FilmIsFull(Exception):
    pass


@contextlib.contextmanager
def gif_frames(file: BinaryIO, fps: float) -> Iterator[AddFrame]:
    from PIL import Image

    images: list[Image.Image] = []

    def add(frame: np.ndarray) -> None:
        if len(images) == MOST_GIF_FRAMES:
            log.warning("A GIF ends after %s frames. An mp4 has no limit.", f"{MOST_GIF_FRAMES:,}")
            raise FilmIsFull
        images.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))

    yield add
    first, *rest = images
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)


@contextlib.contextmanager
def mp4_frames(file: BinaryIO, fps: float) -> Iterator[AddFrame]:
    import av

    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", Fraction(fps).limit_denominator(1000))

        def add(frame: np.ndarray) -> None:
            # The pixel format that every player knows needs even sides.
            frame = np.pad(frame, [(0, side % 2) for side in frame.shape[:2]] + [(0, 0)], "edge")
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))

        yield add
        container.mux(stream.encode())

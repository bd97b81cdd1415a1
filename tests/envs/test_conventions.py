"""What other libraries and systems mean by their values."""

import ctypes
import struct
from unittest import mock

import av
import pytest
from gymnasium import spaces

from ddpg_lightning import InputError
from ddpg_lightning.envs.pool.guards import JobGuard
from ddpg_lightning.envs.spaces.actions import action_adapter
from tests.toys import Painted


def test_mujocos_largest_value_means_unbounded():
    with pytest.raises(InputError, match="unbounded"):
        action_adapter(spaces.Box(-1e10, 1e10, (1,)))
    assert action_adapter(spaces.Box(0, 5e9, (1,))).size == 1  # a power station's watts
    assert action_adapter(spaces.Box(-1e10, 1e10, (1,)), is_stored=True).size == 1


@pytest.mark.parametrize(
    ("dt", "fps", "frames"), [(0.025, 40, 20), (0.002, 125, 5), (900, 10, 20), ("fast", 10, 20)]
)
def test_a_video_runs_in_real_time_by_dt(command, trained, monkeypatch, dt, fps, frames):
    """Painted's `render_fps` is 10."""
    run = trained("env.id=tests.toys:Painted", "stop.max_episodes=1")
    monkeypatch.setattr(Painted, "dt", dt, raising=False)
    assert command("evaluate", run, "--video=out.mp4", "--episodes=1").code == 0
    with av.open("out.mp4") as video:
        assert (video.streams[0].average_rate, video.streams[0].frames) == (fps, frames)


def test_on_windows_a_worker_joins_a_job_that_dies_with_our_handle(monkeypatch):
    """With a stand-in for kernel32, so this checks the calls and not their effect."""
    kernel = mock.Mock(**{"CreateJobObjectW.return_value": 40, "OpenProcess.return_value": 44})
    monkeypatch.setattr(ctypes, "WinDLL", lambda name: kernel, raising=False)
    guard = JobGuard(1234, "journal")
    # The basic limits, the I/O counters and four sizes, as winnt.h lays them out.
    limits = struct.pack("qqINNINII6Q4N", 0, 0, 0x2000, *[0] * 16)
    assert kernel.mock_calls == [
        mock.call.CreateJobObjectW(None, None),
        mock.call.SetInformationJobObject(40, 9, limits, 144),
        mock.call.OpenProcess(0x101, False, 1234),
        mock.call.AssignProcessToJobObject(40, 44),
        mock.call.CloseHandle(44),
    ]
    guard.kill()
    kernel.CloseHandle.assert_called_with(40)

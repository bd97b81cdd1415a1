from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from ddpg_lightning import resume
from tests.helpers import rows

PAINTED = "env.id=tests.toys:Painted"


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_a_video_has_each_step_at_the_environments_rate(command, trained, name):
    run = trained(PAINTED, "stop.max_episodes=1")
    assert command("evaluate", run, f"--video={name}", "--episodes=2").code == 0
    with av.open(name) as video:
        frames = list(video.decode(video=0))
    brightness = [frame.to_ndarray(format="rgb24").mean() for frame in frames]
    assert brightness == pytest.approx(np.tile(12 * np.arange(1, 21), 2), abs=4)
    assert frames[10].time - frames[0].time == pytest.approx(1)


def test_a_real_renderer_needs_no_display(start, train_small, monkeypatch):
    run = train_small("env.id=CartPole-v1", "stop.max_episodes=1").run_dir
    for name in "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER":
        monkeypatch.delenv(name, raising=False)
    process = start("evaluate.py", run, "--video=out.gif")
    assert (process.communicate()[1], process.returncode) == ("", 0)
    gif = Image.open("out.gif")
    assert (gif.size, gif.n_frames > 3) == ((600, 400), True)


def test_an_environment_with_no_renderer_is_refused_before_any_work(command, trained, small_config):
    code, _, err = command("train", small_config, "evaluation.video=gif")
    assert (code, "cannot render" in err, Path("runs").exists()) == (2, True, False)
    assert command("evaluate", trained(), "--video=out.gif").code == 2
    assert not list(Path().glob("*out.gif*"))


def test_training_films_each_new_best_policy_and_resuming_keeps_them_true(train_small):
    def clips(run):
        return sorted(path.name for path in Path(run, "videos").iterdir())

    train_small(PAINTED, "evaluation.video=gif", "stop.max_episodes=8", "run_dir=run")
    resume("run", ["stop.max_episodes=17"])
    best, expected = -np.inf, []
    for row in rows("run/evaluations.csv"):
        if row["mean"] > best:
            best = row["mean"]
            expected.append(f"step-{row['steps']:09.0f}.gif")
    assert clips("run") == expected

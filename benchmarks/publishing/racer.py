"""Ships the CarRacing policy, and films it."""

import filecmp
import shutil

from experiments.pixels import RUNS, SCORING_SEEDS, TASKS
from experiments.tasks import ROOT
from publishing.shipping import policy_file

from ddpg_lightning import load_policy
from ddpg_lightning.evaluation.video import gif_frames
from ddpg_lightning.storage.run_folder import RunFolder
from examples.racer import REPEAT


def ship_racer() -> None:
    """Ships a new policy from studies/, if there is one, and films the frames that it acts on."""
    trained, shipped = RunFolder(RUNS / "CarRacing-0").policy, policy_file("racer")
    if not trained.exists() or (shipped.exists() and filecmp.cmp(trained, shipped, shallow=False)):
        return
    shutil.copy(trained, shipped)
    env, policy = TASKS["CarRacing"].make(), load_policy(trained)
    observation, is_over = env.reset(seed=SCORING_SEEDS[0])[0], False
    with (ROOT / "docs/images/racer.gif").open("wb") as file, gif_frames(file, 50 / REPEAT) as add:
        while not is_over:
            if env.steps % REPEAT == 0:
                add(observation)
            observation, _, terminated, truncated, _ = env.step(policy(observation))
            is_over = terminated or truncated

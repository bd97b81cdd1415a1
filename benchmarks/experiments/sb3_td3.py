"""Trains Stable-Baselines3's TD3 until it solves a task by our rule. It runs among the peers.

Usage: sb3_td3.py ENV THRESHOLD SEED. It prints one JSON object.
"""

import itertools
import json
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import NormalActionNoise

from ddpg_lightning.evaluation.solve_test import Claim, SolveTest

MOST_SECONDS = 40 * 60
# RL Baselines3 Zoo 2.9.2 has these values for both tasks, with a normal noise of σ 0.1.
ZOO = {
    "gamma": 0.98,
    "buffer_size": 200_000,
    "learning_starts": 10_000,
    "train_freq": 1,
    "gradient_steps": 1,
    "learning_rate": 1e-3,
    "policy_kwargs": {"net_arch": [400, 300]},
}


class StopWhenSolved(BaseCallback):
    """Tries after every episode, and leaves that time out: both favour the peer."""

    def __init__(self, env_id: str, threshold: float) -> None:
        super().__init__()
        self.env_id, self.threshold, self.tests = env_id, threshold, 0
        self.seeds = itertools.count(2**30)
        self.episodes = self.eval_steps = 0
        self.solved, self.seconds, self.since = False, 0.0, time.process_time()

    def _on_step(self) -> bool:
        if self.locals["dones"][0]:
            self.episodes += 1
            self.seconds += time.process_time() - self.since
            if self.num_timesteps > ZOO["learning_starts"]:
                self.solved = self.passes()
            self.since = time.process_time()
        return not self.solved and self.seconds < MOST_SECONDS

    def passes(self) -> bool:
        test, margins = SolveTest(self.tests + 1), []
        while test.is_open:
            margins.append(self.play_one(next(self.seeds)) - self.threshold)
            if len(margins) == test.next_look(len(margins) - 1):
                test.update([Claim(margins)], episode_steps=self.num_timesteps / self.episodes)
        self.tests += test.episodes > 0
        return test.is_passed

    @torch.no_grad()
    def play_one(self, seed: int) -> float:
        env, actor = gymnasium.make(self.env_id), self.model.actor_target.mu
        (observation, _), total, is_over = env.reset(seed=seed), 0.0, False
        while not is_over:
            action = self.model.policy.unscale_action(actor(torch.from_numpy(observation)).numpy())
            observation, reward, terminated, truncated, _ = env.step(action)
            total, is_over = total + float(reward), terminated or truncated
            self.eval_steps += 1
        return total


if __name__ == "__main__":
    env_id, threshold, seed = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    size = gymnasium.make(env_id).action_space.shape
    noise = NormalActionNoise(np.zeros(size), np.full(size, 0.1))
    model = TD3("MlpPolicy", env_id, action_noise=noise, seed=seed, device="cpu", **ZOO)
    stop = StopWhenSolved(env_id, threshold)
    model.learn(10**9, stop, log_interval=None)
    counts = {
        "episodes": stop.episodes,
        "steps": model.num_timesteps,
        "eval_steps": stop.eval_steps,
    }
    row = {"env": env_id, "seed": seed, "solved": stop.solved, **counts}
    print(json.dumps(row | {"seconds": round(stop.seconds, 1)}))

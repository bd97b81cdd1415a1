"""Plays a round on workers: one episode on each, which it sends back as it goes."""

import time
from functools import partial
from typing import Any

from ddpg_lightning.config.schema import NoiseConfig
from ddpg_lightning.envs.pool.held import Held
from ddpg_lightning.envs.streams import random_stream
from ddpg_lightning.errors import SimulatorError
from ddpg_lightning.experience.acting import Acting, Rules, Start
from ddpg_lightning.experience.collector import OVERRUN_STEPS, Collector, Turn
from ddpg_lightning.experience.episode import Episode
from ddpg_lightning.experience.exploration import Explorer
from ddpg_lightning.experience.recipe import Hyperparameters
from ddpg_lightning.policy.operations import Operation, numpy_actor
from ddpg_lightning.storage.part_state import restored, storable

SEND_SECONDS = 0.5


class WorkerCollector(Collector):
    continues_episodes = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Of the user's own noise, for each worker. Kept here, so that they outlast their workers.
        self.noise_states: dict[int, Any] = {}
        self.slots: list[Episode] = []

    def begin_round(self, values: Hyperparameters, has_learned: bool, has_goals: bool) -> None:
        if not self.slots:  # only now, since resuming may change the memory's bounds
            settings = self.explorer.config, self.rules
            self.pool.provide("acting", partial(new_acting, *settings))
        super().begin_round(values, has_learned, has_goals)
        self.slots = list(self.round)

    def play(self, turn: Turn) -> list[SimulatorError]:
        """Plays each episode on for the same number of steps, so that timing changes nothing."""
        actor = turn.learner.online_operations() if self.steps >= turn.acts_from else None
        steps, playing = min(turn.most_steps, OVERRUN_STEPS), self.open_episodes
        job = partial(play_on, actor, turn.learner.sigma_operations(), steps)
        jobs = [
            partial(job, self.starts.pop(each, None), self.noise_states.get(slot))
            if each in playing
            else None
            for slot, each in enumerate(self.slots)
        ]
        failures = []
        for slot, result in enumerate(self.pool.run(jobs, turn.tick, self.receive)):
            if isinstance(result, SimulatorError):
                self.drop(self.slots[slot])
                failures.append(result)
            elif result is not None:
                self.noise_states[slot] = result
        if turn.is_over_budget():
            for episode in self.open_episodes:
                episode.ended = True
        return failures

    def receive(self, slot: int, part: Episode) -> None:
        self.slots[slot].extend(part)
        self.steps += part.length

    def state_dict(self) -> dict[str, Any]:
        owner = type(self.explorer.noise).__name__
        return super().state_dict() | {"noise_states": storable(self.noise_states, owner)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.noise_states = restored(state.get("noise_states", {}))


# In the worker.


def new_acting(noise: NoiseConfig, rules: Rules, held: Held) -> Acting:
    simulator = held["training"]
    explorer = Explorer(noise, simulator.actions, random_stream(0, "exploration"))
    return Acting(simulator, explorer, rules)


def play_on(
    operations: list[Operation] | None,
    sigmas: list[Operation],
    steps: int,
    start: Start | None,
    noise_state: Any,
    held: Held,
) -> Any:
    """Gives the noise's state."""
    if not (start or "episode" in held):
        raise SimulatorError("the simulator's process died while its episode waited for updates")
    acting, actor = held["acting"], numpy_actor(operations) if operations else None
    explorer, simulator, noise = acting.explorer, acting.simulator, acting.explorer.noise
    explorer.sigma_network = numpy_actor(sigmas) if sigmas else None
    if start:
        stream = random_stream(start.seed, "exploration")
        explorer.rng.bit_generator.state = stream.bit_generator.state
        if noise_state is not None:
            noise.load_state_dict(noise_state)
        held["episode"] = Episode(start.seed)
        acting.begin(held["episode"], start)
    episode, last_step, sent_at = held["episode"], simulator.steps + steps, time.monotonic()
    with simulator.folder:
        while not episode.ended and simulator.steps < last_step:
            if time.monotonic() - sent_at >= SEND_SECONDS:
                held.send(episode.drain())
                sent_at = time.monotonic()
            acting.decide(episode, actor)
        acting.pair_with_goals(episode)  # these steps are stored apart from the next
    episode.metrics = simulator.metrics.reduced()
    held.send(episode.drain())
    return noise.state_dict() if hasattr(noise, "state_dict") else None

"""Play episodes without noise, several side by side."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ddpg_lightning.envs.metrics import Figures
from ddpg_lightning.envs.simulator import Outcome, Simulator
from ddpg_lightning.evaluation.players import Game, Player

MOST_SIDE_BY_SIDE = 10


class Played(NamedTuple):
    returns: list[float]
    lengths: list[int]
    metrics: list[Figures]

    def extend(self, more: "Played") -> None:
        self.returns.extend(more.returns)
        self.lengths.extend(more.lengths)
        self.metrics.extend(more.metrics)


class Abandoned(Exception):
    """The caller gave up on the episodes under way."""


class Arena:
    """Keeps its simulators, since a user's own can be slow to build."""

    def __init__(self, build: Callable[[], Simulator], most: int = MOST_SIDE_BY_SIDE) -> None:
        self.build = build
        self.most = most
        self.simulators: list[Simulator] = []

    def fill(self, count: int) -> None:
        while len(self.simulators) < min(self.most, count):
            self.simulators.append(self.build())

    def play(
        self,
        player: Player,
        seeds: Sequence[int],
        gives_up: Callable[[], bool] = lambda: False,
        watch: Callable[[Simulator, Outcome], None] | None = None,
    ) -> Played:
        """One episode for each seed. `watch` sees each step, once it is taken."""
        self.fill(len(seeds))
        played = Played([0.0] * len(seeds), [0] * len(seeds), [{}] * len(seeds))
        idle = list(self.simulators)
        waiting = list(reversed(range(len(seeds))))
        games: list[Game] = []
        while waiting or games:
            if gives_up():
                raise Abandoned
            while waiting and idle:
                number, simulator = waiting.pop(), idle.pop()
                seed = seeds[number]
                first = simulator.reset(seed, f"the evaluation episode with seed {seed}")
                games.append(Game(number, simulator, first, player.begin(simulator, seed)))

            still_playing = []
            for game, action in zip(games, player.act(games), strict=True):
                outcome = game.simulator.step(action)
                if watch:
                    watch(game.simulator, outcome)
                played.returns[game.number] += outcome.reward
                played.lengths[game.number] += 1
                game.observation = outcome.observation
                if outcome.terminated or outcome.truncated:
                    played.metrics[game.number] = game.simulator.metrics.reduced()
                    idle.append(game.simulator)
                else:
                    still_playing.append(game)
            games = still_playing
        return played

    def close(self) -> None:
        while self.simulators:
            self.simulators.pop().close()

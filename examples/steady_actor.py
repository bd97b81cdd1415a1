"""An actor loss of your own: maximise Q, and act alike in a state and in the one that followed it.

python train.py env.id=Pendulum-v1 actor.loss.name=examples.steady_actor:SteadyActor
"""


class SteadyActor:
    def __init__(self, weight: float = 0.1):
        self.weight = weight

    def __call__(self, batch, actor, critics):
        actions = actor(batch.observations).tanh()
        change = actor(batch.next_observations).tanh() - actions
        return -critics(batch.observations, actions).mean() + self.weight * change.square().mean()

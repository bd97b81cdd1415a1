"""An actor loss of your own: maximise Q, and penalise only the outputs that saturate tanh.

python train.py env.id=Pendulum-v1 actor.loss.name=examples.bounded_actor:BoundedActor
"""


class BoundedActor:
    def __init__(self, limit: float = 2.0, weight: float = 0.01):
        self.limit, self.weight = limit, weight

    def __call__(self, batch, actor, critics):
        outputs = actor(batch.observations)
        excess = (outputs.abs() - self.limit).clamp(min=0)
        value = critics(batch.observations, outputs.tanh()).mean()
        return self.weight * excess.square().mean() - value

"""A TD target of your own: the critics' mean, less a multiple of their disagreement.

python train.py env.id=Pendulum-v1 critics.count=4 \\
    target.name=examples.cautious_target:CautiousTarget target.args.caution=0.5
"""


class CautiousTarget:
    def __init__(self, caution: float = 1.0):
        self.caution = caution

    def __call__(self, batch, networks):
        actions = networks.smoothed_actor(batch.next_observations)
        values = networks.critics(batch.next_observations, actions)  # [K, N]
        cautious = values.mean(dim=0) - self.caution * values.std(dim=0, correction=0)
        return batch.rewards + batch.discounts * cautious  # [N]

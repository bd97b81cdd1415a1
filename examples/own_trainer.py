"""The parts in a plain Lightning Trainer, with no config: python examples/own_trainer.py"""

import pytorch_lightning as pl

from ddpg_lightning import DDPGAgent, Evaluation, ExperienceDataset, SoftUpdate, ThresholdStop

dataset = ExperienceDataset("Pendulum-v1", seed=0, gamma=0.99, n_step=3, batch_size=128)
agent = DDPGAgent(dataset, hidden=(64, 64), critics=2, actor_learning_rate=1e-3)
evaluation, goal = Evaluation(), ThresholdStop(-200)

trainer = pl.Trainer(
    accelerator="cpu",
    max_epochs=100,  # an epoch is an episode, and the updates that it earns
    callbacks=[SoftUpdate(tau=0.15), evaluation, goal],
    enable_progress_bar=False,
)
trainer.fit(agent, dataset)

print(f"solved: {goal.solved}, after {dataset.episodes} episodes")
print("torque:", evaluation.best_policy([1.0, 0.0, 0.5]))

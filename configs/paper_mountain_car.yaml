# The experiment of Fan et al.: 300 × 15 × 100 steps, scored every 15 × 100 by 10 episodes.
algorithm: multi_ema_ddpg
env:
  id: MountainCarContinuous-v0
  max_episode_steps: 1500
# The paper's variance of 0.2, but correlated from step to step: white noise does not reach the goal.
noise: {sigma: 0.447, correlations: [0.85]}
stop:
  threshold: null
  max_steps: 450_000
evaluation:
  episodes: 10
  every_steps: 1500

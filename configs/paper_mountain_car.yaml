# The experiment of Fan et al.: 300 × 15 × 100 steps, scored every 15 × 100 by 10 episodes.
algorithm: multi_ema_ddpg
env:
  id: MountainCarContinuous-v0
  max_episode_steps: 1500
stop:
  threshold: null
  max_steps: 450_000
evaluation:
  episodes: 10
  every_steps: 1500

# The experiment of Fan et al.: 300 × 15 × 100 steps, scored every 15 × 100 by 10 episodes.
algorithm: multi_ema_ddpg
env:
  id: Pendulum-v1
stop:
  threshold: null
  max_steps: 450_000
evaluation:
  episodes: 10
  every_steps: 1500

algorithm: delay_multi_ema
env:
  id: LunarLanderContinuous-v3
stop:
  max_episodes: 600

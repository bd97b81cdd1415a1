env:
  id: LunarLanderContinuous-v3
stop:
  max_episodes: 300

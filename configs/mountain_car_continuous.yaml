env:
  id: MountainCarContinuous-v0
stop:
  max_episodes: 100

env:
  id: MountainCar-v0
stop:
  max_episodes: 400

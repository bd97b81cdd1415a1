env:
  id: BipedalWalker-v3
stop:
  max_episodes: 500

env:
  id: LunarLander-v3
stop:
  max_episodes: 400

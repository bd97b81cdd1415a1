env:
  id: Pendulum-v1
stop:
  threshold: -200  # ours: the environment has none
  max_episodes: 100

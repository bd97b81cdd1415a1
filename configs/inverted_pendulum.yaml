env:
  id: InvertedPendulum-v5  # needs the mujoco extra
stop:
  max_episodes: 500

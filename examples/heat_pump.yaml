env:
  id: examples.heat_pump:HeatPump
  kwargs:
    outside: 2.0
  max_episode_steps: 96
stop:
  max_episodes: 150

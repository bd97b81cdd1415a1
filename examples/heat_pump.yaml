env:
  id: examples.heat_pump:HeatPump
  max_episode_steps: 96
  metrics: {cost: sum, discomfort: sum, kilowatts: max}
baseline: examples.thermostat:Thermostat
stop:
  max_episodes: 200

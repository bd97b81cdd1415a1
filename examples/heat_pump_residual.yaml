env:
  id: examples.heat_pump:HeatPump
  max_episode_steps: 96
  metrics: {cost: sum, discomfort: sum, kilowatts: max}
  wrappers:
    - name: Residual
      args: {controller: examples.thermostat:Thermostat, bound: 1000}  # watts
baseline: examples.thermostat:Thermostat
stop:
  threshold: baseline
  max_episodes: 200

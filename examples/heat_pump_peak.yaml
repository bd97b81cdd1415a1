env:
  id: examples.heat_pump:HeatPump
  max_episode_steps: 96
  metrics: {cost: sum, discomfort: sum, kilowatts: max}
require: {kilowatts: {max: 2.5}}  # on every day; the thermostat's worst is over 3
baseline: examples.thermostat:Thermostat
gamma: 0.98
scaling: {reward_min: -1}
evaluation: {episodes: 100, every_steps: 1500}  # ten days would say little of the highest peak
stop:
  max_episodes: 140

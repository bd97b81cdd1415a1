env:
  id: examples.plants.motor:Motor
  max_episode_steps: 500
  names: [i_d, i_q, wanted_d, wanted_q]
policy:
  track: [[i_d, wanted_d], [i_q, wanted_q]]
require: {terminated: {max: 0}}
baseline: examples.plants.motor:PI
gamma: 0.9                 # the currents settle in ten steps
scaling: {reward_min: -1}  # the bound takes the place of the trip's −100
stop: {max_steps: 40_000}

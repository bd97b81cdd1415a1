env:
  id: examples.plants.motor:Motor
  max_episode_steps: 500
  names: [i_d, i_q, wanted_d, wanted_q]
policy:
  track: [[i_d, wanted_d], [i_q, wanted_q]]
require: {terminated: {max: 0}}
baseline: examples.plants.motor:PI
stop: {max_steps: 50_000}

env:
  id: examples.plants.reactor:Reactor
  names: [concentration, kelvin, set_point]
  randomize: {feed: [-2, 2], first: [0.84, 0.91], second: [0.84, 0.91], third: [0.84, 0.91]}
policy:
  track: [[concentration, set_point]]
require: {movement: {max: 0.37}}  # kelvin a step
baseline: examples.plants.reactor:PI
gamma: 0.97
stop: {max_steps: 18_000}

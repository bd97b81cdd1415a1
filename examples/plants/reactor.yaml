env:
  id: examples.plants.reactor:Reactor
  names: [concentration, kelvin, set_point]
  randomize:
    feed: [-2, 2]
    stretch: [0.7, 2.3]  # so that it cannot foresee a new set point
    first: [0.84, 0.91]
    second: [0.84, 0.91]
    third: [0.84, 0.91]
  disturb: {gain: [0.8, 1.5]}  # a loop that is calm at 1.5 does not ring at 1
policy:
  track: [[concentration, set_point]]
require: {movement: {max: 0.28}}  # kelvin a step
baseline: examples.plants.reactor:PI
gamma: 0.97
network: {hidden: [64, 64]}
updates: {per_episode: 0}
anneal: {rate_steps: 4000}
evaluation: {episodes: 20, every_steps: 4000}
stop: {max_steps: 32_000}

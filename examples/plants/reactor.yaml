env:
  id: examples.plants.reactor:Reactor
  names: [concentration, kelvin, set_point]
  randomize:
    feed: [-2, 2]
    stretch: [0.7, 2.3]  # so that it cannot foresee a new set point
    first: [0.84, 0.91]
    second: [0.84, 0.91]
    third: [0.84, 0.91]
policy:
  track: [[concentration, set_point]]
require: {movement: {max: 0.28}}  # kelvin a step
baseline: examples.plants.reactor:PI
gamma: 0.97
evaluation: {episodes: 20, every_steps: 4000}
stop: {max_steps: 24_000}

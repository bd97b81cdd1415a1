data:
  files: examples/plants/heaters.csv
  observations: [T1, T2, SP1, SP2]
  actions: {Q1: [0, 100], Q2: [0, 100]}
  given: [SP1, SP2]
  reward: examples.plants.heaters:reward
env:
  randomize: {SP1: [35, 58], SP2: [35, 58]}  # the log has no set points
policy:
  track: [[T1, SP1], [T2, SP2]]
baseline: examples.plants.heaters:PI

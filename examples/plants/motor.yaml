env:
  id: examples.plants.motor:Motor
  max_episode_steps: 500
  names: [i_d, i_q, wanted_d, wanted_q]
  action_names: [u_d, u_q]
  disturb: {delay: [0, 3], gain: [0.7, 1.3]}
policy:
  track: [[i_d, wanted_d], [i_q, wanted_q]]
require: {terminated: {max: 0}}
baseline: examples.plants.motor:PI
imitate: examples.plants.motor:PI
actor:
  loss: {name: "examples.steady_actor:SteadyActor", args: {weight: 0.5}}
gamma: 0.87                # the currents settle in ten steps
scaling: {reward_min: -1}  # the bound takes the place of the trip's −100
network: {hidden: [64, 64]}
updates: {per_episode: 0}
evaluation: {episodes: 10, every_steps: 25_000}
stop: {max_steps: 50_000}

env:
  id: examples.tank:Tank
  max_episode_steps: 100
  names: [level, demand]
  action_names: [inflow]
  metrics: {level: max}       # report each episode's highest info["level"]
baseline: examples.tank:PI
require: {level: {max: 1.5}}  # which must never pass 1.5 m
stop: {max_steps: 5000}

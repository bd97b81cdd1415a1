env:
  id: CarRacing-v3
  wrappers: ["examples.racer:DrawOnlyDecisions", "examples.racer:StopWhenLost"]
policy: {action_repeat: 4}
gamma: 0.97                 # under three seconds ahead
anneal: {first_gamma: null, noise_steps: 100_000, rate_steps: 100_000}
target: {n_step: 3}
scaling: {reward_min: -5}   # leaving the field costs 100
updates: {per_step: 0.25}
warmup_steps: 4000
warmup_episodes: null
evaluation: {episodes: 5, every_steps: 40_000}
stop: {threshold: null, max_steps: 240_000}

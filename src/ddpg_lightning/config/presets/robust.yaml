# The default: one set of values for every task and seed.
warmup_steps: 3000
warmup_episodes: 5
network: {hidden: [128, 128], layer_norm: true}
actor: {learning_rate: 4e-4, every: 2, ascends: each, saturation_penalty: 1e-3}
critics: {count: 2, learning_rate: 1e-3}
target: {name: min, n_step: 3, smoothing: 0.2}
soft_update: {tau: 0.15, every: 32}
updates: {per_episode: 600, max_wait: 2000}
noise:
  sigma: 0.2
  sigma_octaves: 1.5
  correlations: [0, 0.8, 0.97]
  uniform_share: 0.1
  warmup: gaussian
  discrete: redraw
replay: {name: recent, capacity: 1_000_000, batch_size: 128}
scaling: {observations: true, reward_size: 0.1}

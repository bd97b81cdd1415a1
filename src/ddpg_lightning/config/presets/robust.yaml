# The default: one set of values for every task and seed. A null is a rule that reads the task.
warmup_steps: null
warmup_episodes: 5
precision: auto
network: {hidden: [128, 128], layer_norm: true}
actor: {learning_rate: 1e-3, every: 2, ascends: each, saturation_penalty: 1e-3}
critics: {count: 2, learning_rate: 1e-3, activation: null, embedding: null, bins: 48}
target: {name: adaptive, n_step: null, smoothing: null}
soft_update: {tau: 0.3, actor_tau: adaptive, every: 32}
updates: {per_episode: 600, max_wait: 250}
noise:
  entropy: -1
  sigma: 0.2
  sigma_octaves: 1.25
  correlations: null
  uniform_share: null
  warmup: gaussian
  discrete: redraw
anneal: {first_gamma: adaptive, gamma_steps: 100_000}
replay: {name: recent, capacity: 1_000_000, batch_size: 128}
scaling: {observations: true, reward_size: 0.1}

# The two sources joined: the article's loop, and the paper's networks, critics and replay.
soft_update: {tau: 0.3, actor_tau: adaptive, every: 32}
network: {hidden: [128, 128], layer_norm: true}
critics: {count: 5, learning_rate: 1e-3}
ema: {share: 0.5}
loss: {name: consensus, alpha: 0.6, eta: 0.05}
replay: {name: recent, capacity: 100_000, batch_size: 128, dual: {enabled: true, half_life: 5000}}
# The other values are near robust's. At the sources' own, the lander hovers for long.
warmup_steps: 500
actor: {learning_rate: 1e-3, every: 2, saturation_penalty: 1e-3}
target: {name: min, n_step: 3, smoothing: 0.1}
updates: {per_episode: 600}
noise: {sigma: 0.2, sigma_octaves: 1.25, correlations: [0, 0.5], uniform_share: 0.1, discrete: redraw}
scaling: {observations: true, reward_size: 0.1}

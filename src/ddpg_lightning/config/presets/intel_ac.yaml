# Yonv1943's IntelAC. docs/algorithms.md says which values differ from its author's code, and why.
network: {shared: true, hidden: [64]}
actor: {learning_rate: 4e-4, saturation_penalty: 5e-3}
critics: {count: 1, learning_rate: 4e-4}
target: {n_step: 2, smoothing: 0.8}
loss: {name: huber}
soft_update: {tau: 1, actor_tau: adaptive, every: 64}
updates: {per_episode: 300}
noise: {sigma: 0.4}
replay: {capacity: 131_072, batch_size: 128}
scaling: {observations: true, reward_size: 0.3}

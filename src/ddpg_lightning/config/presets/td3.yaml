# Fujimoto et al. 2018.
network: {hidden: [400, 300]}
actor: {learning_rate: 1e-3, every: 2, ascends: first}
critics: {count: 2, learning_rate: 1e-3}
target: {name: min, smoothing: 0.2, smoothing_clip: 0.5}
soft_update: {tau: 0.005, every: 2}
noise: {sigma: 0.1}
replay: {capacity: 1_000_000, batch_size: 100}

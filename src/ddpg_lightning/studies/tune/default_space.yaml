# What `ddpg-lightning tune` searches when it is given no --space.
# None of these keys changes the cost of an update, so trials take a like time.
actor.learning_rate: {low: 1.0e-4, high: 3.0e-3, log: true}
critics.learning_rate: {low: 1.0e-4, high: 3.0e-3, log: true}
gamma: [0.95, 0.98, 0.99, 0.995]
noise.sigma: {low: 0.05, high: 0.6, log: true}
soft_update.tau: {low: 0.005, high: 0.5, log: true}
target.n_step: [1, 3, 5]

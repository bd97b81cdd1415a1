# Lillicrap et al. 2016.
network: {hidden: [400, 300]}
actor: {learning_rate: 1e-4}
critics: {count: 1, learning_rate: 1e-3}
soft_update: {tau: 0.001, every: 1}
updates: {every_steps: 1}
# Their Ornstein-Uhlenbeck process (θ 0.15, σ 0.2), as its correlation and its stationary σ.
noise: {sigma: 0.38, correlations: [0.85]}
replay: {capacity: 1_000_000, batch_size: 64}

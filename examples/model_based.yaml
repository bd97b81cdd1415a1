# Learning through a dynamics model, with learned exploration noise. Add env.id and a budget.
dynamics: {horizon: 3}
noise: {entropy: -1, sigma_octaves: 0, uniform_share: 0}
critics: {embedding: 0, activation: elu}
actor: {learning_rate: 1e-3}
target: {smoothing: 0}
soft_update: {actor_tau: null}
anneal: {first_gamma: null}
updates: {max_wait: 250}
warmup_steps: 2000

# The one config with values of its own. docs/results.md has its runs.
env:
  id: BipedalWalkerHardcore-v3
stop:
  max_steps: 1_900_000
# Returns spread widely, so it takes many episodes to tell the best policy.
evaluation: {every_steps: 50_000, episodes: 50}
# In our runs, a wide network with few updates fell less than a narrow one at the same cost.
network: {hidden: [256, 256]}
updates: {per_step: 0.25, per_episode: 0, max_wait: 2000}
policy: {action_repeat: 3, stack: 2}
# The fall's -100, or the lower of two critics, would teach it to stand still.
scaling: {reward_min: -10}
target: {name: mean, smoothing: 0.18}
# Torque is charged for, and a score of 300 leaves little to spend on it.
actor: {learning_rate: 4e-4, saturation_penalty: 0.07}
critics: {learning_rate: 7e-4, embedding: 64}
soft_update: {actor_tau: 0.01}
noise: {sigma: 0.3, sigma_octaves: 1, correlations: [0, 0.5]}
# A short horizon finds a quick gait. A long one, and small steps, then make it careful.
anneal: {first_gamma: 0.95, gamma_steps: 900_000, noise_steps: 250_000, rate_steps: 200_000}

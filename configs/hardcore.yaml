# The one config with values of its own. docs/results.md has its runs.
env:
  id: BipedalWalkerHardcore-v3
stop:
  max_steps: 1_900_000
  max_minutes: 150
# Returns spread widely, so it takes many episodes to tell the best policy.
evaluation: {every_steps: 40_000, episodes: 50}
policy: {action_repeat: 2}
# A shorter horizon falls more often, and a longer one hesitates at the tall stumps.
gamma: 0.993
warmup_steps: 10_000
warmup_episodes: null
updates: {per_step: 0.5, per_episode: 0}
# The fall's -100, or the lower of two critics, would teach it to stand still.
scaling: {reward_min: -5}
target: {name: mean, n_step: 3, smoothing: 0.1, compression: 2}
critics: {activation: relu, embedding: 0}
# Torque is charged for, and a score of 300 leaves little to spend on it.
actor: {learning_rate: 4e-4, saturation_penalty: 0.04}
soft_update: {tau: 0.15, actor_tau: 0.03}
noise: {sigma: 0.25, sigma_octaves: 1, correlations: [0, 0.5], uniform_share: 0.005}

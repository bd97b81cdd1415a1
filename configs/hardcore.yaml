# The one config with values of its own. docs/results.md has its runs.
env:
  id: BipedalWalkerHardcore-v3
stop:
  max_steps: 1_900_000
policy: {action_repeat: 2}
# The fall's -100 would teach it to stand still.
scaling: {reward_min: -1}
# A wide network with few, large updates falls less than a narrow one at the same cost.
network: {hidden: [256, 256]}
updates: {per_step: 0.2}
replay: {batch_size: 256}
# Torque is charged for, and a score of 300 leaves little to spend on it.
actor: {saturation_penalty: 0.02}
# A short horizon finds a quick gait. A long one, and small steps, then make it careful.
anneal: {gamma_steps: 600_000, rate_steps: 200_000}

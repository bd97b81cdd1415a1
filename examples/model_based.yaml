# Learning from rollouts on a dynamics model. Add env.id and a budget.
dynamics: {horizon: 3}
critics: {embedding: 0, activation: elu}
warmup_steps: 2000

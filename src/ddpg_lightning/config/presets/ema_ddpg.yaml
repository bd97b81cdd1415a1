# Fan et al.: one critic, with an exponential moving average in its target.
network: {hidden: [128, 128]}
actor: {learning_rate: 2e-5}
critics: {count: 1, learning_rate: 2e-4}
ema: {share: 0.5}
soft_update: {tau: 0.01, every: 1}
updates: {every_steps: 100}
noise: {sigma: 0.2}
replay: {capacity: 100_000, batch_size: 64}

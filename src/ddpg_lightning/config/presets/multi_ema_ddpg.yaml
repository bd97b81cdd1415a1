# Fan et al. in full: five critics on eq. 16, their moving averages, and dual replay.
network: {hidden: [128, 128]}
actor: {learning_rate: 2e-5}
critics: {count: 5, learning_rate: 2e-4}
ema: {share: 0.5}
loss: {name: consensus, alpha: 0.6, eta: 0.05}
soft_update: {tau: 0.01, every: 1}
updates: {every_steps: 100}
noise: {sigma: 0.2}
replay: {capacity: 100_000, batch_size: 64, dual: {enabled: true}}

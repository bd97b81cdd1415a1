# The two sources joined. From the article: the loop, its noise, its batch and its step sizes.
warmup_steps: 0
actor: {learning_rate: 4e-4}
target: {smoothing: 0.8}
soft_update: {tau: 0.15, every: 32}
noise: {sigma: 0.4}
# From the paper: the networks, the critics and the replay.
network: {hidden: [128, 128]}
critics: {count: 5, learning_rate: 1e-3}
ema: {share: 0.5}
loss: {name: consensus, alpha: 0.6, eta: 0.05}
replay: {capacity: 100_000, batch_size: 256, dual: {enabled: true}}

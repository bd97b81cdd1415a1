# Yonv1943's DelayDDPG, at the values in the author's code of 2019-08-14.
warmup_steps: 0
network: {hidden: [256, 256]}
actor: {learning_rate: 4e-4}
critics: {count: 1, learning_rate: 1e-3}
target: {smoothing: 0.8}
loss: {name: huber}
soft_update: {tau: 0.5, every: 128}
noise: {sigma: 0.4}
replay: {capacity: 262_144, batch_size: 256}

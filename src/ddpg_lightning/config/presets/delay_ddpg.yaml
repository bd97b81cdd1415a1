# Yonv1943's DelayDDPG. These values are the article's, or from its author's code of 2019-08-14.
warmup_steps: 0
critics: {count: 1, learning_rate: 1e-3}
target: {smoothing: 0.8}
loss: {name: huber}
# Each of these has a value of ours too. docs/algorithms.md gives the reasons.
network: {hidden: [128, 128], layer_norm: true}
actor: {learning_rate: 4e-4, saturation_penalty: 1e-2}
soft_update: {tau: 0.5, actor_tau: adaptive, every: 64}
noise: {sigma: 0.4, uniform_share: null, discrete: redraw}
replay: {capacity: 262_144, batch_size: 128}
scaling: {observations: true, reward_size: 0.3}

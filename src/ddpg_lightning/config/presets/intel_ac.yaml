# Yonv1943's IntelAC, at the values in the author's code of 2020-04-30.
network: {shared: true, hidden: [64]}  # its 256 suits a GPU
actor: {learning_rate: 4e-4}
critics: {count: 1, learning_rate: 4e-4}
target: {smoothing: 0.4}
loss: {name: huber}
soft_update: {tau: 1, every: 128}
noise: {sigma: 0.2, share: 0.5}
replay: {capacity: 131_072, batch_size: 128}
scaling: {reward_span: 256}

version: 1
algorithm: td3
seed: 0
run_dir: null
gamma: 0.99
warmup_steps: 20
warmup_episodes: null
backend: auto
threads: 1
accelerator: cpu
env:
  id: Pendulum-v1
  kwargs: {}
  max_episode_steps: 20
  rebuild: null
  single_instance: false
stop:
  threshold: auto
  max_episodes: 3
  max_steps: null
  max_minutes: null
evaluation:
  episodes: 2
  every_steps: null
network:
  hidden: [8]
  layer_norm: false
  actor:
    name: mlp
    args: {}
  critic:
    name: mlp
    args: {}
actor:
  learning_rate: 0.0026938830192854116
  every: 2
  ascends: first
  saturation_penalty: 0.0
critics:
  count: 2
  learning_rate: 0.001
target:
  name: min
  args: {}
  n_step: 1
  smoothing: 0.2
  smoothing_clip: 0.5
ema:
  share: 0.0
  tau: null
loss:
  name: mse
  args: {}
  alpha: 0.6
  eta: 0.05
  learn_weights: false
soft_update:
  tau: 0.005
  actor_tau: null
  every: 2
updates:
  per_step: 1.0
  per_episode: 0
  every_steps: null
  max_wait: null
noise:
  name: gaussian
  args: {}
  sigma: 0.1
  sigma_octaves: 0.0
  correlations: [0.0]
  uniform_share: 0.0
  warmup: uniform
  discrete: roulette
replay:
  name: uniform
  args: {}
  capacity: 1000
  batch_size: 16
  dual:
    enabled: false
    threshold: 0.4
    size: 0.25
    share: 0.2
    half_life: 25000
scaling:
  observations: false
  reward_size: null
checkpoint:
  every_seconds: 60.0

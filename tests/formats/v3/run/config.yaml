version: 3
algorithm: robust
seed: 0
run_dir: null
init_from: null
baseline: null
gamma: 0.99
warmup_steps: 20
warmup_episodes: 5
backend: auto
threads: 1
accelerator: cpu
logger: []
env:
  id: Pendulum-v1
  kwargs: {}
  max_episode_steps: 20
  reset_options: {}
  wrappers: []
  metrics: {}
  rebuild: null
  single_instance: false
stop:
  threshold: auto
  max_episodes: 3
  max_steps: null
  max_minutes: null
evaluation:
  episodes: null
  every_steps: null
  video: null
  env:
    kwargs: {}
    reset_options: {}
policy:
  action_repeat: 1
  stack: 2
network:
  hidden: [8]
  layer_norm: true
  shared: false
  actor:
    name: mlp
    args: {}
  critic:
    name: mlp
    args: {}
actor:
  learning_rate: 0.0004
  every: 2
  ascends: each
  saturation_penalty: 0.001
  loss:
    name: value
    args: {}
critics:
  count: 2
  learning_rate: 0.001
  activation: relu
  embedding: 0
  bins: null
target:
  name: min
  args: {}
  n_step: 3
  smoothing: 0.2
  smoothing_clip: null
  compression: null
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
  tau: 0.15
  actor_tau: null
  every: 32
updates:
  per_step: 1.0
  per_episode: 600
  every_steps: null
  max_wait: 2000
noise:
  name: gaussian
  args: {}
  sigma: 0.2
  sigma_octaves: 1.5
  correlations: [0.0, 0.8, 0.97]
  share: 1.0
  uniform_share: 0.1
  warmup: gaussian
  discrete: redraw
replay:
  name: recent
  args: {}
  capacity: 1000000
  priority: 0.0
  batch_size: 16
  dual:
    enabled: true
    threshold: 0.1
    size: 0.25
    share: 0.2
    half_life: 25000
scaling:
  observations: true
  reward_size: 0.1
  reward_span: null
  reward_min: null
  reward_max: null
anneal:
  first_gamma: null
  gamma_steps: 1000000
  noise_steps: null
  rate_steps: null
checkpoint:
  every_seconds: 60.0
  check_env: true

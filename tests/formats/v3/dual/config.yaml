version: 3
algorithm: delay_ddpg
seed: 0
run_dir: null
init_from: null
baseline: null
imitate: null
require: {}
effort: 1.0
gamma: 0.99
warmup_steps: 20
warmup_episodes: null
backend: auto
precision: float32
threads: null
accelerator: cpu
logger: []
env:
  id: saved_parts:Tank
  kwargs: {}
  max_episode_steps: null
  reset_options: {}
  wrappers: []
  randomize: {}
  names: []
  metrics: {}
  rebuild: null
  single_instance: false
  workers: 0
  max_failures: 0
  timeout_seconds: null
data:
  files: []
  columns: {}
stop:
  threshold: auto
  max_episodes: 5
  max_steps: null
  max_minutes: null
evaluation:
  episodes: 2
  every_steps: null
  video: null
  env:
    kwargs: {}
    reset_options: {}
    randomize: {}
    wrappers: null
policy:
  action_repeat: 1
  stack: 1
  past_actions: false
  max_move: null
  track: []
network:
  hidden: [8]
  layer_norm: false
  shared: false
  actor:
    name: mlp
    args: {}
  critic:
    name: mlp
    args: {}
actor:
  learning_rate: 0.0004
  every: 1
  ascends: mean
  saturation_penalty: 0.0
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
  name: separate
  args: {}
  n_step: 1
  smoothing: 0.8
  smoothing_clip: null
  compression: null
ema:
  share: 0.5
  tau: null
loss:
  name: consensus
  args: {}
  alpha: 0.6
  eta: 0.05
  learn_weights: true
soft_update:
  tau: 0.5
  actor_tau: null
  every: 8
updates:
  per_step: 4.0
  per_episode: 0
  every_steps: null
  max_wait: null
noise:
  name: gaussian
  args: {}
  sigma: 0.4
  sigma_octaves: 0.0
  correlations: [0.0]
  share: 1.0
  uniform_share: 0.0
  warmup: uniform
  discrete: roulette
replay:
  name: uniform
  args: {}
  capacity: 1000
  priority: 0.0
  batch_size: 16
  hindsight: auto
  dual:
    enabled: true
    threshold: 0.1
    size: 0.25
    share: 0.2
    half_life: 25000
scaling:
  observations: false
  reward_size: null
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

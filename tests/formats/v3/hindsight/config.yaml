version: 3
algorithm: robust
seed: 0
run_dir: null
init_from: null
baseline: null
imitate: null
require: {}
effort: 1.0
gamma: 0.99
warmup_steps: 20
warmup_episodes: 5
backend: auto
precision: auto
threads: null
accelerator: cpu
logger: []
env:
  id: saved_parts:Point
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
  max_episodes: 8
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
  layer_norm: true
  shared: false
  actor:
    name: mlp
    args: {}
  critic:
    name: mlp
    args: {}
actor:
  learning_rate: null
  every: 2
  ascends: each
  saturation_penalty: 0.001
  loss:
    name: value
    args: {}
critics:
  count: 2
  learning_rate: 0.001
  activation: null
  embedding: null
  bins: 48
target:
  name: adaptive
  args: {}
  n_step: null
  smoothing: null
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
  tau: 0.3
  actor_tau: adaptive
  every: 32
updates:
  per_step: 4.0
  per_episode: 0
  every_steps: null
  max_wait: 2000
noise:
  name: gaussian
  args: {}
  sigma: 0.2
  sigma_octaves: 1.25
  correlations: null
  share: 1.0
  uniform_share: null
  warmup: gaussian
  discrete: redraw
replay:
  name: recent
  args: {}
  capacity: 1000
  priority: 0.0
  batch_size: 16
  hindsight: auto
  dual:
    enabled: false
    threshold: 0.4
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
  first_gamma: adaptive
  gamma_steps: 300000
  noise_steps: null
  rate_steps: null
checkpoint:
  every_seconds: 60.0
  check_env: true

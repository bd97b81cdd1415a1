env: {id: Pendulum-v1, max_episode_steps: 20}
network: {hidden: [8]}
replay: {batch_size: 16, capacity: 1000}
warmup_steps: 20
updates: {per_episode: 0}
evaluation: {episodes: 2}
stop: {max_episodes: 4}

env: {id: saved_parts:Tank}
network: {hidden: [8]}
replay: {batch_size: 16, capacity: 1000}
warmup_steps: 20
updates: {per_episode: 0, per_step: 4}
evaluation: {episodes: 2}
stop: {max_episodes: 5}

env:
  id: CartPole-v1
stop:
  max_episodes: 400

env:
  id: examples.fmu.tanks:Tanks
  workers: 2
  timeout_seconds: 10
  max_failures: 5
baseline: examples.fmu.tanks:steady_pump
stop:
  max_episodes: 40

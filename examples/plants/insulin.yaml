env:
  id: examples.plants.insulin:Pump
  names: [glucose, trend, insulin_on_board, carbs_on_board, meal]
  action_names: [insulin]
  metrics: {in_range: mean, given_when_low: sum}
policy:
  guard:
    - {if: glucose < 70, then: {insulin: {max: 0}}}
baseline: examples.plants.insulin:BasalBolus
evaluation: {episodes: 5, every_steps: 6000}
stop: {max_steps: 12_000}

# The pendulum, seen only through its 500×500 rendering.
env:
  id: Pendulum-v1
  kwargs: {render_mode: rgb_array}
  wrappers: [AddRenderObservation]
stop: {threshold: -200, max_steps: 20_000}

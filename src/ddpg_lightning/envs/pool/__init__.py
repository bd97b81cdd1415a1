"""Where simulators run: in our own process, or in workers. `pool.py` is the way in."""

"""The inner loop's fused CPU form, compiled by Numba. `loop.py` is the way in."""

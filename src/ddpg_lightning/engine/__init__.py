"""Runs objectives that are written in torch: eagerly, or recorded and replayed on our kernels."""

"""A model of a plant, fitted to its steps, and the environment that plays it."""

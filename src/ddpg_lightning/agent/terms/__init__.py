"""The optional parts of the learner. Each is a `Term`, which the agent calls at fixed points."""

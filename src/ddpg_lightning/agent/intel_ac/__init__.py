"""IntelAC: one network for the actor and the critic, as in its author's code of 2020-04-30."""

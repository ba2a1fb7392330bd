"""How one chunk is fitted: `learner` sets up the objective, and `update` solves it."""

"""Planning models in RLlib: their module, imitation, and reinforcement by stock algorithms."""

"""Running and scoring planning models, and their demonstrations. Nothing here imports Ray."""

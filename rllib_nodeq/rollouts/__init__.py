"""Running networks in environments, for training and for evaluation. Nothing here imports Ray."""

"""Final scores, learning curves and training times, beside baselines and peers."""

"""Learning from logs, and judging policies by them."""

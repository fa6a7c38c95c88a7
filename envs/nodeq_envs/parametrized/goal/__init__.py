"""The Goal and Hard Goal tasks: their rules, their compiled physics and their picture."""

"""The time of each feature, through each interface, beside a baseline from the same run."""

"""Whole experiments in a run folder: one training run, several seeds, or a search."""

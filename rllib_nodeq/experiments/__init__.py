"""Whole experiments in a run folder: one training run, or a search."""

"""Trained policies: one interface for both networks, their file, and their scores."""

"""Driving by a picture of the terrain."""

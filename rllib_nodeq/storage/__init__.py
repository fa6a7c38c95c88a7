"""Files that survive crashes, hold no code, and may lie on any storage."""

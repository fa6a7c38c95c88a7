"""Every figure in `docs/results.md`. Run each module from the repository's root."""

from pathlib import Path

ROOT = Path(__file__).parent.parent

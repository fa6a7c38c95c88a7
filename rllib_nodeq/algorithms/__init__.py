"""Everything that knows Ray and RLlib."""

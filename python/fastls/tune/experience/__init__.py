"""Past runs: read from tables and other tools, and aligned to a study's space."""

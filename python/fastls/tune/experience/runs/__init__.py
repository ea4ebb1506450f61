"""Tables of past runs: read from frames and other tools, and aligned to a study's space."""

"""Models that predict the score of an untried configuration."""

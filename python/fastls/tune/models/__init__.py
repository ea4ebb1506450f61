"""What is known of particular models."""

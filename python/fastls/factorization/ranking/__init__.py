"""Models of which items a user will take, from clicks, plays and purchases."""

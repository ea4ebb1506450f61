"""What the user sees: tables as text, HTML and frames; progress bars; warnings."""

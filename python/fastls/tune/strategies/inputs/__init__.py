"""What a strategy is given, and the form in which surrogates read it."""

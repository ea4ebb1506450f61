"""From checked rows to fits, for one alpha or many."""

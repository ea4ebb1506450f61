"""Key columns as codes (`Factor`), the codes of known labels (`Vocabulary`), and times."""

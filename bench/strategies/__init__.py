"""How well the tuning strategies search: long, resumable runs that bench/tuning_strategies.py publishes."""

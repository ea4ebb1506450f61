"""How well the tuning strategies search: long, resumable runs behind docs/tuning-strategies.md."""

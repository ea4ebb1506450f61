"""Factor, top-n lists and neighbours, under any trainer."""

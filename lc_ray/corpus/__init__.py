"""Everything between a corpus file and the chosen occurrences: reading, sampling, splitting into words, selecting."""

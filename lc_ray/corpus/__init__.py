"""From corpus files to the chosen occurrences: reading, sampling, splitting into words, selecting."""

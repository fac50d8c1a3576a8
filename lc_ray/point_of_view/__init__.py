"""The second paper's study: mask a word, and probe which parts of its context shape the vector in its place."""

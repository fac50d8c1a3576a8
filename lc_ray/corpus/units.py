"""The values of --unit. They have a module of their own so that the command line can start without NumPy."""

WORD = "word"
PHRASE = "phrase"
SENTENCE = "sentence"

"""What `bcn search` and `bcn diff` share: going through the texts and the instances of a finished BCN."""

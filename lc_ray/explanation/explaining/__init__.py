"""`lc-ray explain`: the words that drove a prediction, and their concepts."""

"""`lc-ray bcn train`: the classifier that gives a new word's vector its concept."""

"""`lc-ray bcn build`: labelling every word of a large corpus with a trained classifier."""

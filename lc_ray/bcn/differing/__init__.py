"""`lc-ray bcn diff`: the concepts and labels that set groups of documents apart."""

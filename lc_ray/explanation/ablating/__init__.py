"""`lc-ray ablate`: how the output changes when a concept is taken out of a layer."""

"""`lc-ray bcn neurons`: finding the neurons that carry a concept or a label."""

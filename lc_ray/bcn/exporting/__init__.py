"""`lc-ray bcn export`: writing a labelled corpus as a data set with a card."""

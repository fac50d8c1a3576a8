"""BCN: the concept classifier, the data set that it labels, and the neurons behind a label."""

"""The point-of-view study: masked targets, the features of their vectors, and the probes that predict those."""

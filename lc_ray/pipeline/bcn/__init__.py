"""The `bcn` commands: training a classifier, labelling a corpus, exporting it, and finding neurons."""

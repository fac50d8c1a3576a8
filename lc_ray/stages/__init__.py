"""The steps that several features run: reading a corpus, splitting it, finding the model, and extracting vectors."""

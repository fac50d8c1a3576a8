"""Concepts beside the features of a sparse autoencoder: `lc-ray sae`."""

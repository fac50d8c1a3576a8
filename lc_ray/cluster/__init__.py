"""Clustering word vectors into concepts."""

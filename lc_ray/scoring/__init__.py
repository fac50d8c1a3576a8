"""Concepts as graded features, and `lc-ray score`, which measures them as autoencoders are measured."""

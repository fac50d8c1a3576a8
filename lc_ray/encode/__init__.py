"""Turning sentences into word vectors with a transformer. Nothing here imports Ray, Dask or pydantic."""

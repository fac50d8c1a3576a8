"""From sentences to word vectors. Imports neither Ray, Dask nor pydantic."""

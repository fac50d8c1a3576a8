"""See which concepts a transformer has learned."""

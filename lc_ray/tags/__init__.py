"""Tag sets: what is known of each occurrence apart from the model."""

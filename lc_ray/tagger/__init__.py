"""Token classifiers on a Hugging Face encoder: training them, storing them, and tagging with them."""

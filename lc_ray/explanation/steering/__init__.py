"""`lc-ray steer`: what a language model writes when a concept is added to a layer."""

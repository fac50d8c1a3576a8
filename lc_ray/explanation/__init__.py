"""Whether concepts matter to a model's output: explaining a prediction by them, ablating them, and steering."""

"""The first paper's job: choose occurrences, cluster their vectors into concepts, and explain those with tags."""

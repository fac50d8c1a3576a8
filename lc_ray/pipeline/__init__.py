"""The stages: what each reads and writes, and their order."""

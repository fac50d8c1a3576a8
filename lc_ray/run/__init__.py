"""The run folder: its records, manifest and lock, and `Run`, which reads it. docs/run-folder.md has the format."""

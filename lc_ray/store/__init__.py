"""The run folder: files, records, the manifest and the lock. docs/run-folder.md describes the format."""

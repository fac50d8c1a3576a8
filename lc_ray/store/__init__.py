"""Reading and writing the files of a run's folder, on a disk or in a bucket. docs/run-folder.md has the format."""

"""The benchmarks that users run. Every figure stands beside a peer's from the same run."""

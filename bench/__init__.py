"""The benchmarks and studies. Each file at this level is a command."""

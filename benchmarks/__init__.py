"""The benchmarks. README.md gives the method for each figure."""

"""Every measured figure of docs/benchmarks.md. `make bench` runs them."""

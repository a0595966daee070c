"""The simulated problems that the benchmarks share. `bench/README.md` lists them."""

"""MATPOWER cases, read as `runpf` reads them."""

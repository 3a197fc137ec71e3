"""Batched power flow: one sparse LU pattern serves many rows, which ride in SIMD lanes."""

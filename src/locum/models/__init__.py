"""Surrogates that any use case can use, and how every surrogate is trained, saved and loaded."""

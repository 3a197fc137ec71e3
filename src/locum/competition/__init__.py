"""Other people's models: running them, ranking them, and hosting them on Codabench."""

"""Accuracy, physical laws and speed, graded into a scorecard."""

"""Pictures of a few cases, drawn while their rows are at hand and kept in the scorecard."""

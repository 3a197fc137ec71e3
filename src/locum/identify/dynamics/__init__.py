"""Laws of motion from records in time."""

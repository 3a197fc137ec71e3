"""Carry fields between each row's own mesh and one mesh that is common to all rows."""

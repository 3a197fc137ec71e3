"""Views of scorecards: a terminal table and a self-contained page."""

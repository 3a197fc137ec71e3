"""An outside program as the simulator: locum draws designs, runs it on each, and reads its results."""

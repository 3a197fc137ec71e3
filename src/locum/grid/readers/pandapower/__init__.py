"""pandapower nets, read as `runpp` reads them."""

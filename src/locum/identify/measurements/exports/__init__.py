"""Smart meters' exports, as utilities' systems write them."""

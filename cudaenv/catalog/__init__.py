"""Facts about releases, and the rules over them."""

"""The store: toolkits, compilers and add-ons, each a folder with a manifest."""

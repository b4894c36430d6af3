"""The pin, and which version applies in a directory."""

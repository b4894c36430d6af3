"""One compiler call under `build` or `repair=on`."""

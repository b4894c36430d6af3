"""From a request to wrappers, variables, shims and hooks."""

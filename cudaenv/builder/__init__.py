"""From sources to extension modules that import: plan, fetch, compile, install, verify."""

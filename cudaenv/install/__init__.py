"""From a request to a published toolchain: plan, fetch, assemble, check, publish."""

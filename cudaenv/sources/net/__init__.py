"""Moving bytes: addresses, connections and the cache of downloads."""

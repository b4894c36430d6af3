"""`build`: from a repository to extensions that import."""

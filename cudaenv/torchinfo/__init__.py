"""Finding out which torch a project has or wants, without importing it."""

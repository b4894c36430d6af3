"""What every package stands on: errors, files, versions, settings and the context."""

"""The sources. Each only plans files and says where their members go."""

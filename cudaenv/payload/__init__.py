"""Files that run in the user's own Python, 3.6 or later. They are copied there, and import nothing of cudaenv."""

"""From a clone to a repository that runs: the plan, its record, and the final check."""

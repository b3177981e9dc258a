"""What to run, as plain data: the keys of a job file, the flags, and the flows' parameters."""

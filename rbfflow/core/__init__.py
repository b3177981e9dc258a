"""What every other package builds on: arrays, tables, networks and errors."""

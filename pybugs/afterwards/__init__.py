"""What follows from a fit without sampling it again: any node, more statements, and new data."""

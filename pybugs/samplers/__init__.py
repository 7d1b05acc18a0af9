"""One algorithm a file, independent of any model: each reaches it through programs."""

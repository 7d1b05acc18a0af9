"""Starting values, warm-up and chains."""

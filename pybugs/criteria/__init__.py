"""Model choice and model checking, for any fit and with no extra model code."""

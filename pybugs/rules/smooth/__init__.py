"""Moving the smooth continuous unknowns together, by NUTS and independence proposals."""

"""Which sampler updates what. Each sampler has one rule that says where it fits."""

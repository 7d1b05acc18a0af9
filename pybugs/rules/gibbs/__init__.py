"""Node-by-node updates. They fit any model, so every other rule can fall back on them."""

"""Links and channels whose distributions change over time."""

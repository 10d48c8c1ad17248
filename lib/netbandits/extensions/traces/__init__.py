"""Links that replay measurements, and chains fitted to them."""

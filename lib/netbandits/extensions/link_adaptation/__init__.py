"""One radio link with a table of rates: its environments, its learner and its rivals."""

"""This project's own learners and environments, which neither paper has."""

"""File handling: readers of users' data, learner files, results files and the store."""

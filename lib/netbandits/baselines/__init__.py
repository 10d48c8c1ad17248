"""Published policies of other authors, to compare with."""

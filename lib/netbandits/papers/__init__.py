"""The two papers: their algorithms, environments and bounds."""

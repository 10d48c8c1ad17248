"""Serve traffic with either family: arrivals, queues and the weights that they set."""

"""Baseline policies that choose rates."""

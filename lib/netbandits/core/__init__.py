"""The protocol that both papers follow: policies, learners, environments and simulation."""

"""Gai, Krishnamachari and Liu (2012): CLRMR and RCA, on action sets of Markov links."""

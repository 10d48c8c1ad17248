"""The policies that CLRMR is compared with."""

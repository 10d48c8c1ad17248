"""Tariq, Sen, de Veciana and Shakkottai (2019): Algorithms 1-7, on classes of channel states."""

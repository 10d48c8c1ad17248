"""`KalmanThompson`, the default link policy."""

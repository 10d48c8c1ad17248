"""`StepsAndSlopes`, the default rate learner. Start reading at `policy`, then `ensemble`.

Terms used throughout this package:

level
    ln(magnitude / max_rate), so that 0 is the highest rate.
centre, width
    The location and the scale of the logistic distribution of a boundary's level.
p_inside
    The probability that a level is within the boundary.
noise
    The pair (P(success | outside the region), P(success | inside the region)).
"""

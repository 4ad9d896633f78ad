"""A comparison, in five stages: `samples`, `plan`, `fit`, `score` and `analyse`.

`description` says what to compare, `comparison` runs the stages, and `results` holds the outcome.
"""

"""Every choice that a fit makes by itself: its stages, the sizes of its samples, and its device.

All rest on counts and held-out scores, never on the clock, so the same call gives the same model.
"""

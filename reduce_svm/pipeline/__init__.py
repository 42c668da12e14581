"""The stages of a fit, from the first pass to the proof."""

"""Raw columns as numbers: their cells, what a pass learns of them, and the codes."""

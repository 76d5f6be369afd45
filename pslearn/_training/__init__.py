"""From packed data and a loss to weights: risks, and the recipe that minimises them."""

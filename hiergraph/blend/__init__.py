"""Target statistics blended down a hierarchy: sums on the nodes of a tree, and a rule."""

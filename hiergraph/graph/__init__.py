"""Code vectors from the graph of rows and codes, and hierarchies clustered from them."""

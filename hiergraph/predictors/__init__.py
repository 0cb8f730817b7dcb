"""The columns beside the codes: which of them to use, and those as a matrix."""

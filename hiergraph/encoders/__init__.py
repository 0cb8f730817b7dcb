"""The scikit-learn transformers that turn codes into numbers."""

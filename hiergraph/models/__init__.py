"""Whole models: trees or a GLM, and the effects of every code, fitted together."""

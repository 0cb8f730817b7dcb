"""Panels of time series, their statistics, and calendar features."""

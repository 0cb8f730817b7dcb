"""Forecasts for many series at once: windows, networks, training and backtests."""

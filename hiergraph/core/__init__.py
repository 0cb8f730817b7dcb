"""What every part shares: frames and columns, the target, predictors, and saved files."""

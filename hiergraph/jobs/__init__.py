"""What the commands do with files, free of options and printing."""

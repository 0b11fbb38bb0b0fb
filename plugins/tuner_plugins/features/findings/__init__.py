"""What a careful reader would notice in a result. Each file is a feature."""

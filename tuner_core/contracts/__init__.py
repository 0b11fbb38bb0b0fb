"""What plugins must do, and the values that they are given."""

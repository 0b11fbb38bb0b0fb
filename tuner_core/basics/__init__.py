"""What every other folder may use: errors, tests of a value's kind, and pickling."""

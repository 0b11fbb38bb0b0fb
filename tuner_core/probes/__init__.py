"""Small fits that are run in two places, or at two times, to see whether the user's code does the same in both."""

"""After the search: choosing the winner, refitting it, testing it, and the findings."""

"""Shows a result to people: as text, tables, plots and pages."""

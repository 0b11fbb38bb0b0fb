"""The values that parameters can take, and the candidates that they make."""

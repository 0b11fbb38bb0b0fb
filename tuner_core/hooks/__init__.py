"""The hooks that plugins implement, and the registry that turns a plugin's name into an object."""

"""How each preset turns a table into an ensemble."""

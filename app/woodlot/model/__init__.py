"""A column spec plus a forest."""

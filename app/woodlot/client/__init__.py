"""Models on a server, with the methods of local ones."""

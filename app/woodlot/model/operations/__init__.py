"""What each of a model's methods takes, does and gives: its options, its function, and the schema of its result."""

"""Feature selection and tuning, with nested validation."""

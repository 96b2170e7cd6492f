"""What an operator needs around the API: access control, metrics, logs and model export."""

"""Routes that translate HTTP, and their schemas."""

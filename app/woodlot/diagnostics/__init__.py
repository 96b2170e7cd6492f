"""What a trained model can say about itself and its data."""

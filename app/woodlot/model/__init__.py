"""The model: it fits, predicts, diagnoses and saves, for the server and for Python alike."""

"""The frozen encoders, and the detector that is trained on their frames."""

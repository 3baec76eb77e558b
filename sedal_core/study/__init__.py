"""What the notebooks stand on: profiles, sweeps, figures, and their conversion to HTML."""

"""A person's project on disk, and the widget that they label it with."""

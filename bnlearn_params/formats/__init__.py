"""Network files, one module per format."""

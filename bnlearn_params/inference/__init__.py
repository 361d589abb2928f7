"""Exact inference on blocks of rows."""

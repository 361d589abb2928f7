"""Scripts that keep the manual. They are no part of the package."""

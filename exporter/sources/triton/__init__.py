"""Triton's metrics page and its API. Nothing here asks Triton to do anything."""

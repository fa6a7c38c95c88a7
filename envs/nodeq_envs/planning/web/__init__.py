"""Finding a page by following links."""

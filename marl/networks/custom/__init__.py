"""Networks and critics that are written against the public classes, and what runs them."""

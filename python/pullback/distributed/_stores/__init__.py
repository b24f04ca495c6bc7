"""Tables of bytes that threads or processes share. `store` has what they all offer."""

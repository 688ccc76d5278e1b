"""Files in a folder or an object store, and the rules for sharing and reusing them."""

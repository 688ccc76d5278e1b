"""A search: what it varies, what it proposes and what it remembers."""

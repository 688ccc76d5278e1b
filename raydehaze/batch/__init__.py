"""What `dehaze` does with one file, and with a folder."""

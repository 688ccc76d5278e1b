"""One public function per verb. Each returns what `--json` prints."""

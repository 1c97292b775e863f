"""Dispatch on the type of the data that a public function receives."""

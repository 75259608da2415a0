# The tests that are expected to fail. Each entry has a test, by its whole name, and the limit that is its reason.
[]

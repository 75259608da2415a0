# The tests that are expected to fail. Each entry has a test, by its whole name, and a reason.
[]

"""Models that turn landmarks into readings: the shipped ones, and those that users train."""

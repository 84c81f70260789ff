"""Models that users train: from a manifest to examples, features, weighted classifiers and a file."""

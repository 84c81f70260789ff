"""Models that users train: from a manifest to examples, features, a weighted set of classifiers, and a file."""

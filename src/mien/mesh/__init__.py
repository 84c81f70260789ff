"""Triangle meshes, with no knowledge of faces."""

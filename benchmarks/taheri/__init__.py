"""The experiments of Taheri, Turaga and Chellappa (2011), Grassmann beside Euclidean."""

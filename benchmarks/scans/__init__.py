"""Registration and recognition of 3-D scans."""

"""`gt.save` and `gt.load`. docs/files.md has the format. Internal."""

"""The tensor type and the tape. Internal."""

"""Speed, as ratios to a peer in the same run. Run it with `make bench`."""

"""`gt.compile`: records calls at the door, runs passes over them, and replays them. Internal."""

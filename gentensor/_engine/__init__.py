"""The one door to the devices: `submit` a call, and `read` a result. Internal."""

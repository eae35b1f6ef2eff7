"""What modules and optimisers both need to know of a model's state."""

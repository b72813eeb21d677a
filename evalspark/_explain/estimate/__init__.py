"""What a binary model's metrics probably are, before the labels come."""

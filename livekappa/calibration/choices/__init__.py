"""What a user would otherwise tune: the band, the masks, the mode and the model's terms."""

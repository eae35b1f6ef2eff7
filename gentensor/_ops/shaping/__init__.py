"""Operations that pick, join and rearrange elements, or make them from their indices."""

"""Operations on windows that slide over an image, and the borders that they need."""

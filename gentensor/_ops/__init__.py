"""Operations, each written once on the primitives for every algebra and device. Internal."""

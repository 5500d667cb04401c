"""Operations on pixels: intensity, scale space and patch sampling."""

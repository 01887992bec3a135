"""UniswapX orders: made, checked, signed, posted and followed to their end."""

"""What Office files have in common. Pages share their spans, symbols, numerals and equations."""

"""A pretrained encoder that predicts a gain and an offset for each pixel."""

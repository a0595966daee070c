"""What the noise on an array is like, and how to make it white and Gaussian."""

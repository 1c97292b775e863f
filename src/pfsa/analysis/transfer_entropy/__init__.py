"""Transfer entropy between channels, and conditional models."""

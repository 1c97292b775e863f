"""The public model classes, which validate their input and then delegate."""

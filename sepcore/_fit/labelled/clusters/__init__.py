"""Classes that are compact clusters: map the rows to where each class should lie, and take the nearest."""

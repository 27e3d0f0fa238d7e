"""`refit`: follows a model's levels as they drift."""

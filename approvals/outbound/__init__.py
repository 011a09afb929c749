"""HTTP requests to other systems, and the JSON that comes back."""

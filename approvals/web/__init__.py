"""The pages. Each has one module, or one folder, with its views, forms and queries."""

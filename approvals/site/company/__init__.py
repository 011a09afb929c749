"""Company sign-in by OpenID Connect. Only `configuration` works without the `oidc` extra."""

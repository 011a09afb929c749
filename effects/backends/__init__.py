"""Django's database backends, as `effects.databases.configuration` names and extends them."""

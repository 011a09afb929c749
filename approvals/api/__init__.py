"""The agents' HTTP API. No route here can approve or resolve anything."""

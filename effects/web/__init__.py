"""What every page stands on: roles, navigation, and a sign-in that expires."""

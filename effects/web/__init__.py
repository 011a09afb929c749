"""What all pages share: roles, navigation, error pages and the redirect to sign in."""

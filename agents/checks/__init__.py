"""What code verifies about a product."""

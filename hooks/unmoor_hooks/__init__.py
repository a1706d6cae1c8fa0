"""Nova and Cinder drivers that hand SAN teardown to unmoor."""

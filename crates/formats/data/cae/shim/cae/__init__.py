"""What a CAE agent template imports."""

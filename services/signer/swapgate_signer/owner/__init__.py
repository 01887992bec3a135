"""What only the owner may do, and the proof that it is the owner who asks."""

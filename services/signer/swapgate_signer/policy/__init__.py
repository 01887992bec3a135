"""The owner's policy: its file, and the pure rules that apply it at given prices."""

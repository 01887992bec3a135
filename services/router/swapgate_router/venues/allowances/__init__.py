"""Allowances that a caller asks for by name: approvals and permits."""

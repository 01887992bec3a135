"""A folder for each venue. A venue turns a request into a plan, and reads what came of it."""

"""From cells to a plan. Nothing here runs the user's code or touches a file."""

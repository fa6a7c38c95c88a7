"""Reading what format 1 stored, as the present format would have stored it."""

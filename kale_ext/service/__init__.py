"""The use cases, and the table of methods that offers them to the server."""

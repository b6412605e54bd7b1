"""`headrace serve`: jobs run unattended, with an HTTP API and a console."""

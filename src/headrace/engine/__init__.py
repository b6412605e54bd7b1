"""The engine. A document goes one way through it:

traversal → planner → process/ (fetch, steps, records) → deliver/ (intent, send, confirm)

The coordinator moves it along, and the sweep follows a complete listing.
"""

"""Headrace keeps search indexes exactly in step with the places where content lives."""

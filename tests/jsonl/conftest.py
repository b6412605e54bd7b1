from project_helper import desk  # noqa: F401

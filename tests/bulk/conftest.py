from bulk_helper import served  # noqa: F401
from project_helper import desk  # noqa: F401

from project_helper import desk  # noqa: F401
from staging_helper import yard  # noqa: F401

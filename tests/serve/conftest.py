from bulk_helper import served  # noqa: F401
from project_helper import desk  # noqa: F401
from server_helper import supervise  # noqa: F401

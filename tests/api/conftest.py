from api_helper import api, server  # noqa: F401
from project_helper import desk  # noqa: F401

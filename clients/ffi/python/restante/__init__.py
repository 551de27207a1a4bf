"""End-to-end encrypted messaging through a Restante relay, for asyncio.

Start with `create_account` or `open_account`, and read `events(client)`.
"""

from ._native import *  # noqa: F403
from .cases import *  # noqa: F403
from .streams import *  # noqa: F403
from .views import *  # noqa: F403

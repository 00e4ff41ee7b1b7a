"""AWS credentials from wherever the `aws` command finds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
from botocore.session import Session  # type: ignore[import-untyped]

from lely.errors import LelyError

_SIGN_IN = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."


class Profile:
    def __init__(self) -> None:
        with _reporting():
            session = Session()
            self.region: str | None = session.get_config_variable("region")
            self.endpoint: str | None = session.get_scoped_config().get("endpoint_url")
            self._credentials = session.get_credentials()
        if self._credentials is None:
            raise LelyError("there are no AWS credentials", suggestion=_SIGN_IN, code="store")
        self.credential()

    def credential(self) -> Any:
        """botocore renews a token ten minutes before it ends, so obstore asks more often."""
        with _reporting():
            keys = self._credentials.get_frozen_credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + timedelta(minutes=9),
        }


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        message = f"cannot sign in to AWS: {error}"
        raise LelyError(message, suggestion=_SIGN_IN, code="store") from None

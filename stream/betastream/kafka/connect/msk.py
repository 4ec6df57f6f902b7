"""Amazon MSK's IAM sign-in: OAUTHBEARER, with tokens from AWS's own signer."""

import asyncio
import os
import re
import time
from functools import partial

from aiokafka.abc import AbstractTokenProvider

from betastream.errors import BetastreamError
from betastream.kafka.connect.oauth import NoToken
from betastream.kafka.connect.security import Security

# A token lasts 15 minutes, but only while the temporary credentials that signed it do.
_REUSE_S = 60


class IamTokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, security: Security, host: str) -> None:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
        except ImportError:
            raise BetastreamError("AWS_MSK_IAM needs AWS's signer: pip install 'betastream[msk]'") from None
        in_name = re.search(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?$", host.lower())
        region = (
            security.get("sasl.aws.region")
            or (in_name and in_name[1])
            or os.environ.get("AWS_REGION")
            or os.environ.get("AWS_DEFAULT_REGION")
            or security.require("sasl.aws.region")
        )
        profile, role = security.get("sasl.aws.profile"), security.get("sasl.aws.role.arn")
        if profile and role:
            raise BetastreamError("give sasl.aws.profile or sasl.aws.role.arn: a profile can name its role")
        if role:
            session = security.get("sasl.aws.role.session.name") or "betastream"
            self._sign = partial(signer.generate_auth_token_from_role_arn, region, role, session)
        elif profile:
            self._sign = partial(signer.generate_auth_token_from_profile, region, profile)
        else:
            self._sign = partial(signer.generate_auth_token, region)
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            try:
                self._token, _ = await asyncio.to_thread(self._sign)
            # With no credentials at all, the signer fails with an AttributeError.
            except Exception as error:
                raise NoToken(
                    f"AWS's signer gave no token ({type(error).__name__}): check the AWS credentials"
                ) from None
            self._renew_at = time.monotonic() + _REUSE_S
        return self._token

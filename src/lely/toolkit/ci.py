"""Which CI system this is, if any."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lely.toolkit.ci_run import CiRun

#: Tokens that a CI system hands to a job. They are masked whether or not lely uses them.
TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN", "CI_JOB_TOKEN", "SYSTEM_ACCESSTOKEN")

#: Azure Pipelines, Jenkins, TeamCity and CodeBuild do not set `CI`.
_CI_VARIABLES = (
    "CI",
    "GITHUB_ACTIONS",
    "GITLAB_CI",
    "TF_BUILD",
    "JENKINS_URL",
    "TEAMCITY_VERSION",
    "CODEBUILD_BUILD_ID",
)


def is_ci(env: Mapping[str, str]) -> bool:
    """Whether this machine is a runner, which forgets its disk."""
    return any(env.get(name, "").lower() not in ("", "0", "false") for name in _CI_VARIABLES)


def detect(env: Mapping[str, str]) -> "CiRun | None":
    """The job, if it is one of GitHub Actions, GitLab CI/CD or Azure Pipelines."""
    if env.get("GITHUB_ACTIONS") == "true":
        from lely.toolkit.github import ActionsRun

        return ActionsRun(env)
    if env.get("GITLAB_CI") == "true":
        from lely.toolkit.gitlab import GitLabRun

        return GitLabRun(env)
    if env.get("TF_BUILD", "").lower() == "true":
        from lely.toolkit.azure_devops import AzureRun

        return AzureRun(env)
    return None

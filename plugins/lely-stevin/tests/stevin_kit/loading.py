"""What a site's specs load as."""

import pytest

from lely.errors import LelyError
from stevin import api


def specs_of(site, target=None, **variables):
    project = api.Project.load(site.root / "stevin.yml").with_variables(variables)
    return api.load_specs(project, project.target(target))


def objects(site, target=None, **variables):
    return {relation.key: relation for relation in specs_of(site, target, **variables).relations}


def errors(site, target=None, **variables):
    """Each as text, with its file's name and no folder."""
    with pytest.raises(LelyError) as raised:
        specs_of(site, target, **variables)
    texts = (str(problem) for problem in raised.value.problems)
    return [text.replace(f"{site.root}/", "").replace("tables/", "") for text in texts]

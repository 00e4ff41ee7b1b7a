import pytest
from lely_kit.guides import follow


@pytest.mark.parametrize("page", ["bring-existing", "share-definitions"])
def test_guide(project, page):
    follow(f"guides/{page}.md", project)

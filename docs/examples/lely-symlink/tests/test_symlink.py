from lely_symlink import Symlink

from lely import testing


def context(folder, name):
    return testing.context(Symlink.Options(link=folder / name, to="v1"), root=folder)


def test_apply_converges(tmp_path):
    testing.check_apply(Symlink, context(tmp_path, "current"))
    assert (tmp_path / "current").readlink().name == "v1"
    assert testing.check_overview(Symlink, context(tmp_path, "current")).items[0].deployed


def test_destroy_undoes_apply(tmp_path):
    assert testing.check_destroy(Symlink, context(tmp_path, "current")).destructive


def test_other_links_are_left_alone(tmp_path):
    testing.check_only_its_own(Symlink, context(tmp_path, "current"), context(tmp_path, "next"))

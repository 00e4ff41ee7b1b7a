import sys

from lely import __version__


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # answered before anything is imported
        print(f"lely {__version__}")
        return
    from lely.cli.app import app

    app(prog_name="lely")


if __name__ == "__main__":
    main()

import sys

from lely import __version__


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # answered before anything is imported
        print(f"lely {__version__}")
        return
    from lely.cli.app import run

    run(sys.argv[1:])


if __name__ == "__main__":
    main()

import gc
import sys

from lely import __version__


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # answered before anything is imported
        print(f"lely {__version__}")
        return
    gc.set_threshold(100_000)  # imports and parsing make many objects, and hardly any garbage
    from lely.cli.app import run

    gc.freeze()
    run(sys.argv[1:])


if __name__ == "__main__":
    main()

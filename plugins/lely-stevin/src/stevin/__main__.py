import gc
import sys

from stevin import __version__


def main() -> None:
    if sys.argv[1:] in (["--version"], ["version"]):  # answered before anything is imported
        print(f"stevin {__version__}")
        return
    gc.set_threshold(100_000)  # imports and parsing make many objects, and hardly any garbage
    from stevin.cli.app import app

    try:
        app(prog_name="stevin")
    except SystemExit as end:
        # To a script, 2 from `drift` means drift. So there a mistyped flag is a plain failure.
        if end.code == 2 and sys.argv[1:2] == ["drift"] and end.__context__:
            raise SystemExit(1) from None
        raise


if __name__ == "__main__":
    main()

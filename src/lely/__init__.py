"""Plan and apply for data platforms."""

__version__ = "1.1.0"

TYPE_CHECKING = False  # `lely --version` imports nothing, not even typing
if TYPE_CHECKING:
    import pluggy

    hookimpl = pluggy.HookimplMarker("lely")
else:

    def __getattr__(name):
        if name != "hookimpl":
            raise AttributeError(f"module 'lely' has no attribute {name!r}")
        import pluggy

        return pluggy.HookimplMarker("lely")

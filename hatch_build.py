from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TapBuildHook(BuildHookInterface):  # type: ignore[misc]
    pass

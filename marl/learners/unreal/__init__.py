"""UNREAL: A3C with auxiliary tasks."""

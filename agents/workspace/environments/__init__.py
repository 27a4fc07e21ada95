"""What a task's commands find installed: the project's own, a build, or the workbench."""

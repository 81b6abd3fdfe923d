"""Write a built-in algorithm, network or mixer out as a file to edit. It reads source, and imports none."""
